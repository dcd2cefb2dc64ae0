# Sidekiq on two queues, scaled from 0 to 20 pods.
apiVersion: v1
kind: Secret
metadata:
  name: redis
stringData:
  url: redis://:change-me@redis:6379/0 # a host with no dot is looked up in this namespace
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
      terminationGracePeriodSeconds: 120 # above -t; it is what covers rollouts and evictions
      containers:
        - name: worker
          image: registry.example.com/shop:1.0
          command: [bundle, exec, sidekiq, -q, critical, -q, default, -c, "10", -t, "90"]
          env:
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: {name: redis, key: url}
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
        # Set some behavior: without any, one high reading keeps adding pods after the queue has emptied.
        scaleDown:
          stabilizationWindowSeconds: 60
  triggers:
    - type: external-push
      metadata:
        scalerAddress: busyhold.keda:9090
        source: sidekiq
        urlFromEnv: REDIS_URL # KEDA reads it from the worker's container
        queues: critical, default
        jobsPerPod: "10" # Sidekiq's -c
