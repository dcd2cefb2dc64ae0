{{/*
A service account with its rights, and the admission policy that narrows them.
Takes root (the chart's context), name, rules, and optionally annotations.
*/}}
{{- define "busyhold.access" -}}
{{- $rbac := .root.Values.rbac }}
{{- $home := .root.Release.Namespace }}
{{- /* Releases of the same name in two namespaces must not share objects outside them. */}}
{{- $unique := printf "%s.%s" .name $home }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ $home | quote }}
  {{- include "busyhold.access.metadata" . | nindent 2 }}
automountServiceAccountToken: false
{{- $kind := eq $rbac.scope "cluster" | ternary "ClusterRole" "Role" }}
{{- range $namespace := $rbac.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $unique }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "busyhold.access.metadata" $ | nindent 2 }}
rules:
  {{- $.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $unique }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "busyhold.access.metadata" $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $unique }}
subjects:
  - kind: ServiceAccount
    name: {{ $.name }}
    namespace: {{ $home | quote }}
{{- end }}
{{- if $rbac.admissionPolicy }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $unique }}
  {{- include "busyhold.access.metadata" . | nindent 2 }}
spec:
  {{- include "busyhold.access.policy" (dict "root" .root "user" (printf "system:serviceaccount:%s:%s" $home .name)) | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $unique }}
  {{- include "busyhold.access.metadata" . | nindent 2 }}
spec:
  policyName: {{ $unique }}
  validationActions: [Deny]
{{- end }}
{{- end }}

{{- define "busyhold.access.metadata" -}}
labels:
  {{- include "busyhold.labels" .root | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* RBAC cannot grant less than a whole object, and whoever may patch a pod may swap its image. Takes root and user. */}}
{{- define "busyhold.access.policy" -}}
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [pods]
    - apiGroups: [keda.sh]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [scaledobjects]
matchConditions:
  - name: by-busyhold
    expression: request.userInfo.username == {{ quote .user }}
variables:
  - name: shared
    expression: >-
      request.resource.resource == "pods"
      ? ["controller.kubernetes.io/pod-deletion-cost",
      "cluster-autoscaler.kubernetes.io/safe-to-evict",
      "karpenter.sh/do-not-disrupt"]
      : ["autoscaling.keda.sh/force-activation", "autoscaling.keda.sh/paused-scale-in"]
  - name: before
    expression: oldObject.metadata.?annotations.orValue({})
  - name: after
    expression: object.metadata.?annotations.orValue({})
validations:
  - message: busyhold may not change the spec
    reason: Forbidden
    expression: object.spec == oldObject.spec
  {{- range list "labels" "ownerReferences" "finalizers" "generateName" }}
  - message: busyhold may not change the {{ . }}
    reason: Forbidden
    expression: object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
  {{- end }}
  - message: busyhold may change only its own annotations
    reason: Forbidden
    expression: >-
      [variables.before, variables.after].all(annotations, annotations.all(key,
      key.startsWith("busyhold/") || key in variables.shared ||
      variables.before[?key] == variables.after[?key]))
  {{- if not .root.Values.keepAwake }}
  - message: busyhold may only remove its annotations from a ScaledObject, since keepAwake is false
    reason: Forbidden
    expression: >-
      request.resource.resource == "pods" ||
      variables.after.all(key, variables.before[?key] == variables.after[?key])
  {{- end }}
{{- end }}
