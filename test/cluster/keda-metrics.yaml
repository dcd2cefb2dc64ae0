# Registers KEDA's metrics adapter, which cluster.sh runs on the node rather than in a pod.
apiVersion: v1
kind: Service
metadata: {name: keda-metrics, namespace: keda}
spec:
  ports: [{name: https, port: 443, targetPort: 9443}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: keda-metrics
  namespace: keda
  labels: {kubernetes.io/service-name: keda-metrics}
addressType: IPv4
endpoints: [{addresses: [10.244.0.1], conditions: {ready: true}}]
ports: [{name: https, port: 9443}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io}
spec:
  service: {name: keda-metrics, namespace: keda}
  group: external.metrics.k8s.io
  version: v1beta1
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
