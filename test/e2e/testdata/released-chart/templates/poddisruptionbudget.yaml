{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "busyhold.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "busyhold.labels" . | nindent 4 }}
spec:
  # Unlike minAvailable, this lets a node drain even with one replica, or with none that is healthy.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "busyhold.selector" . | nindent 6 }}
{{- end }}
