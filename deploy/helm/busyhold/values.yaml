image:
  # Required: the IMAGE that you gave to `make push`, with or without its tag or digest.
  repository: ""
  # The chart's appVersion, unless set.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The second replica answers while the first is moved or upgraded.
replicaCount: 2

# What busyhold may do in Kubernetes: read workloads, annotate pods and ScaledObjects, and record
# Events. In its own namespace it also reads ConfigMaps, and writes its checkpoints. It is never given Secrets.
rbac:
  # cluster:    in every namespace
  # namespaces: only in those listed below, which must exist
  scope: cluster
  namespaces: []
  # Has the API server refuse any change by busyhold to a pod or a ScaledObject, other than to its annotations,
  # or to a ConfigMap that is not its checkpoint, and any HPA that lacks busyhold's metric, as KEDA writes in an
  # outage. Needs Kubernetes 1.30.
  admissionPolicy: true

# Annotates the ScaledObject of a workload that has pods, so that no outage of the broker or of busyhold scales
# it to zero. Needs KEDA 2.18. With false, busyhold may only remove what it set earlier.
keepAwake: true

# TLS on the gRPC port.
tls:
  # A Secret with tls.crt, tls.key and, for clientAuth, ca.crt. Setting it turns TLS on.
  secretName: ""
  # Has cert-manager fill that Secret, such as {kind: Issuer, name: busyhold-ca}.
  issuerRef: {}
  # Admits only clients whose certificate is signed by the Secret's ca.crt.
  clientAuth: true

# busyhold's config file. A change reaches the running pods without a restart.
config:
  # false: triggers may use named connections only.
  allowInline: true
  connections: {}
  #   shop-redis:
  #     url: rediss://redis.shop:6380
  #     passwordFile: /secrets/shop-redis/password
  #     namespaces: [shop]

# Secrets in the release's namespace, each mounted at /secrets/NAME for the connections above.
secretMounts: []

networkPolicy:
  enabled: true
  # Who may reach the gRPC port. A request names its own namespace, and busyhold believes it, so
  # this should be KEDA's operator alone.
  grpcFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: keda
      podSelector:
        matchLabels:
          app: keda-operator
  # Who may reach /status and /metrics, which are read-only and show the names of queues and pods.
  # Empty means anyone, since no selector matches the API server, through which `busyhold explain`
  # comes. To narrow it, list Prometheus and an ipBlock for your control plane.
  httpFrom: []

podDisruptionBudget:
  enabled: true

# The first two need the Prometheus Operator. Give each the labels by which yours selects them.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# debug, info, warn or error
logLevel: info
# json or text
logFormat: json
# More flags for `busyhold serve`, such as --poll-interval=1s.
extraArgs: []

resources:
  requests:
    cpu: 25m
    memory: 64Mi
  limits:
    memory: 256Mi

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
