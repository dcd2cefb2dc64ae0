{{- range $name, $connection := .Values.config.connections }}
{{- range $key := list "password" "sentinelPassword" "brokerKey" }}
{{- if hasKey $connection $key }}
{{- fail (printf "config.connections.%s.%s would be stored in a ConfigMap: list a Secret in secretMounts, and set %sFile" $name $key $key) }}
{{- end }}
{{- end }}
{{- range $key, $value := $connection }}
{{- if regexMatch "://[^/@:]*:[^/]+@" (toString $value) }}
{{- fail (printf "config.connections.%s.%s holds a password, which would be stored in a ConfigMap: list a Secret in secretMounts, and set passwordFile or %sFile" $name $key $key) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "busyhold.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "busyhold.labels" . | nindent 4 }}
data:
  config.yaml: |
    version: 1
    {{- toYaml .Values.config | nindent 4 }}
