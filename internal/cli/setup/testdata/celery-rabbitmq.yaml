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
          command: [celery, -A, shop, worker, -c, "2", -Q, "orders,mail"]
          envFrom: [{secretRef: {name: broker}}]
---
apiVersion: v1
kind: Secret
metadata: {name: broker}
stringData:
  CELERY_BROKER_URL: pyamqp://shop:hunter2@rabbit.shop:5672/shop
  MANAGEMENT_URL: http://shop:hunter2@rabbit.shop:15672/shop
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  triggers:
    - type: rabbitmq
      metadata: {hostFromEnv: MANAGEMENT_URL, protocol: http, queueName: orders, mode: QueueLength, value: "10"}
    - type: rabbitmq
      metadata: {hostFromEnv: MANAGEMENT_URL, protocol: http, queueName: orders, mode: MessageRate, value: "100"}
