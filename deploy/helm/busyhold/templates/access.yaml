{{- define "busyhold.rules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
# A ScaledObject's target can be of any kind that has a scale.
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
- apiGroups: [keda.sh]
  resources: [scaledobjects, scaledjobs]
  verbs: [list, watch]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}
{{- $rbac := .Values.rbac }}
{{- if eq $rbac.scope "none" }}
{{- fail "rbac.scope \"none\" has gone, since busyhold has to see the pods that it keeps: set rbac.scope to \"namespaces\", and list the workloads' in rbac.namespaces" }}
{{- end }}
{{- if and (eq $rbac.scope "namespaces") (not $rbac.namespaces) }}
{{- fail "rbac.scope is \"namespaces\", so rbac.namespaces must list at least one" }}
{{- end }}
{{- if and (ne $rbac.scope "namespaces") $rbac.namespaces }}
{{- fail (printf "rbac.namespaces has no effect while rbac.scope is %q: set rbac.scope to \"namespaces\"" $rbac.scope) }}
{{- end }}
{{- if and $rbac.admissionPolicy (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "the admission policy needs Kubernetes 1.30: set rbac.admissionPolicy to false" }}
{{- end }}
{{- include "busyhold.access" (dict "root" . "name" (include "busyhold.name" .) "rules" (include "busyhold.rules" .)) }}
