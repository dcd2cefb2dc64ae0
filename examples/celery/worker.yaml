# Celery on RabbitMQ. The application needs the settings in celeryconfig.py.
# The RabbitMQ user needs the monitoring tag, for busyhold to tell which pod holds a task.
apiVersion: v1
kind: Secret
metadata:
  name: rabbitmq
stringData:
  url: amqp://shop:change-me@rabbitmq.rabbitmq:5672/shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 600 # on SIGTERM, Celery finishes the tasks in hand
      containers:
        - name: worker
          image: registry.example.com/shop:1.0
          command: [celery, --app, shop, worker, --queues, celery, --concurrency, "4"]
          env:
            - name: BROKER_URL
              valueFrom:
                secretKeyRef: {name: rabbitmq, key: url}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  maxReplicaCount: 20
  cooldownPeriod: 60
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 60
  triggers:
    - type: external-push
      metadata:
        scalerAddress: busyhold.keda:9090
        source: rabbitmq
        urlFromEnv: BROKER_URL # the management API is taken to be on port 15672 of the same host
        queues: celery
        jobsPerPod: "4" # Celery's --concurrency
        missingQueue: wake # Celery declares the queue when it first starts
