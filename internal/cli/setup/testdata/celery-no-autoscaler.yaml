apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  replicas: 3
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      containers:
        - name: worker
          image: shop
          command: [celery, -A, shop, worker, -c, "4", -Q, "celery,mail"]
          env: [{name: CELERY_BROKER_URL, valueFrom: {secretKeyRef: {name: broker, key: url}}}]
