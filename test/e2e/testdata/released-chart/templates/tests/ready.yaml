apiVersion: v1
kind: Pod
metadata:
  name: {{ include "busyhold.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "busyhold.hookLabels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "busyhold.pod" . | nindent 2 }}
  containers:
    - name: ready
      {{- include "busyhold.container" . | nindent 6 }}
      args:
        - probe
        - http://{{ include "busyhold.host" . }}:8080/readyz
