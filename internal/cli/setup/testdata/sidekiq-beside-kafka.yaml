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
          command: [sidekiq, -c, "25", -q, default, -q, mail]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  triggers:
    - type: redis
      metadata: {address: "redis.shop:6379", listName: "queue:default"}
    - type: kafka
      metadata: {bootstrapServers: "kafka:9092", consumerGroup: shop, topic: orders}
