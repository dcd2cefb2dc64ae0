{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "busyhold.name" . }}-grafana
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "busyhold.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  busyhold.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
