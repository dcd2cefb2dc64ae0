apiVersion: v1
kind: Secret
metadata: {name: redis, namespace: billing}
stringData:
  url: redis://:hunter2@redis:6379/2
  password: hunter2
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: redis, namespace: billing}
spec:
  secretTargetRef:
    - {parameter: password, name: redis, key: password}
---
# The billing workers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: billing
spec:
  selector:
    matchLabels: &labels {app: worker}

  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 60 # agreed with the platform team
      containers:
        - name: proxy
          image: proxy

        # This one does the work.
        - name: worker
          image: billing
          command: [bundle, exec, sidekiq]
          args:
            - --concurrency=10
            - -q
            - critical,4 # weighted
            - -q
            - default
            - -q
            - mail
            - -t
            - "55"
          env:
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: {name: redis, key: url}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
  namespace: billing
spec:
  scaleTargetRef:
    name: worker
  maxReplicaCount: 20 # the database allows no more

  triggers:
    # Payments must not wait.
    - type: redis
      name: queues
      metadata:
        address: redis.billing.svc.cluster.local:6379
        databaseIndex: "2"
        listName: queue:critical
        listLength: "1" # one pod each
      authenticationRef: {name: redis}
    # Office hours.
    - type: cron
      metadata: {timezone: Etc/UTC, start: 0 8 * * *, end: 0 18 * * *, desiredReplicas: "2"}
    - type: redis
      metadata: {address: "redis.billing:6379", databaseIndex: "2", listName: "queue:default", listLength: "50"}
      authenticationRef: {name: redis}
    # Mail is in no hurry.
    - type: redis
      metadata: {address: "redis.billing:6379", databaseIndex: "2", listName: "queue:mail", activationListLength: "20"}
      authenticationRef: {name: redis}
