apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "3"
    creationTimestamp: "2026-01-05T09:00:00Z"
    generation: 41
    labels:
      app.kubernetes.io/managed-by: Helm
    name: worker
    namespace: shop
    resourceVersion: "9001"
    uid: 6f1c0c1e-0000-4000-8000-000000000001
  spec:
    replicas: 7
    selector:
      matchLabels:
        app: worker
    template:
      metadata:
        labels:
          app: worker
      spec:
        containers:
        - command:
          - sidekiq
          - -c
          - "5"
          - -q
          - default
          image: shop
          name: worker
        terminationGracePeriodSeconds: 30
  status:
    replicas: 7
- apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata:
    finalizers:
    - finalizer.keda.sh
    name: worker
    namespace: shop
    resourceVersion: "9002"
    uid: 6f1c0c1e-0000-4000-8000-000000000002
  spec:
    scaleTargetRef:
      name: worker
    triggers:
    - metadata:
        address: redis.shop:6379
        listName: queue:default
      type: redis
  status:
    hpaName: keda-hpa-worker
