apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      containers:
        - name: worker
          image: shop
          command: [python, -m, celery, -A, shop, worker, --concurrency=4, --queues=celery]
          env: [{name: BROKER, value: "redis://redis.shop:6379/1"}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  triggers:
    - type: redis
      metadata: {address: "redis.shop:6379", databaseIndex: "1", listName: celery, listLength: "10"}
