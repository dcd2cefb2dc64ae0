{{- /*
Takes busyhold's annotations off every pod and ScaledObject at `helm uninstall`. It runs after the release is deleted, when
a scaler that is still shutting down has lost the right to put them back, so it brings rights of its own.
*/}}
{{- define "busyhold.unmarkRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, patch]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get, list, patch]
{{- end }}
{{- $name := printf "%s-unmark" (include "busyhold.name" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "busyhold.access" (dict "root" . "name" $name "rules" (include "busyhold.unmarkRules" .) "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "busyhold.labels" . | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels:
        {{- include "busyhold.hookLabels" . | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      {{- include "busyhold.pod" . | nindent 6 }}
      containers:
        - name: unmark
          {{- include "busyhold.container" . | nindent 10 }}
          args:
            - unmark
            {{- if .Values.rbac.namespaces }}
            - {{ include "busyhold.namespacesFlag" . }}
            {{- end }}
