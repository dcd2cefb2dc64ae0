{{- /*
The right to keep a ConfigMap for each workload in this namespace. The release's own ConfigMap owns them, so they go with it.
*/}}
{{- $name := include "busyhold.name" . }}
{{- $home := .Release.Namespace }}
{{- $unique := printf "%s.%s.checkpoints" $name $home }}
{{- $metadata := include "busyhold.access.metadata" (dict "root" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $unique }}
  namespace: {{ $home | quote }}
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $unique }}
  namespace: {{ $home | quote }}
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $unique }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $home | quote }}
{{- if .Values.rbac.admissionPolicy }}
---
# RBAC cannot grant a prefix of names, and KEDA's ConfigMaps and busyhold's config may be in this namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $unique }}
  {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps]
  matchConditions:
    - name: by-busyhold
      expression: request.userInfo.username == "system:serviceaccount:{{ $home }}:{{ $name }}"
  validations:
    - message: busyhold may write no ConfigMap but its checkpoints
      reason: Forbidden
      expression: >-
        (object == null ? oldObject : object).metadata.name.startsWith("{{ $name }}.checkpoint.")
    # Sidecars, such as Grafana's, load the files of any ConfigMap that has their label.
    - message: busyhold may put nothing but a checkpoint in a ConfigMap
      reason: Forbidden
      expression: >-
        object == null || (!has(object.data) && !has(object.metadata.finalizers) &&
        object.?binaryData.orValue({}).all(key, key == "checkpoint.json.gz"))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $unique }}
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ $unique }}
  validationActions: [Deny]
{{- end }}
