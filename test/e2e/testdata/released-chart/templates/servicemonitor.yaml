{{- if (.Values.serviceMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "busyhold.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "busyhold.labels" . | fromYaml) (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "busyhold.selector" . | nindent 6 }}
  endpoints:
    - port: http
{{- end }}
