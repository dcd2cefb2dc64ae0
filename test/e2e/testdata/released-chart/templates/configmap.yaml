{{- /* busyhold reads keys in any letter case, and redis://WORD@host as a password unless one is given beside it. */}}
{{- range $name, $connection := .Values.config.connections }}
{{- $passwordInFile := has "passwordfile" (keys $connection | join " " | lower | splitList " ") }}
{{- range $key, $value := $connection }}
{{- $text := toString $value }}
{{- if or (has (lower $key) (list "password" "sentinelpassword" "brokerkey")) (contains "PRIVATE KEY" $text) }}
{{- fail (printf "config.connections.%s.%s would be stored in a ConfigMap: list a Secret in secretMounts, and set %sFile" $name $key $key) }}
{{- end }}
{{- if or (regexMatch "://.*:.+@" $text) (and (not $passwordInFile) (regexMatch "(?i)rediss?://.+@" $text)) }}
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
