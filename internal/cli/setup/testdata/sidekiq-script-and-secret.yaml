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
          command: [sh, -c]
          args:
            - |
              bin/wait-for-database
              bundle exec sidekiq -c "${THREADS:-8}" -q default
          lifecycle: {preStop: {sleep: {seconds: 3}}}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: redis}
spec:
  secretTargetRef:
    - {parameter: address, name: redis, key: address}
    - {parameter: password, name: redis, key: password}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  cooldownPeriod: 5
  fallback: {failureThreshold: 3, replicas: 2} # while Redis is away
  triggers:
    - type: redis
      metadata: {listName: "queue:default", enableTLS: "true"}
      authenticationRef: {name: redis}
