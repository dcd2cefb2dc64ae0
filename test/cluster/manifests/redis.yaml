apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      automountServiceAccountToken: false
      shareProcessNamespace: true # so that it can be sent SIGSTOP
      terminationGracePeriodSeconds: 1
      containers:
        - name: redis
          image: WORKER_IMAGE
          command: [redis-server, --protected-mode, "no", --save, ""]
          resources: {requests: {cpu: 10m}}
          startupProbe: {tcpSocket: {port: 6379}, periodSeconds: 1, failureThreshold: 120}
