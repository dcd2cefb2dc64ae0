apiVersion: v1
kind: Service
metadata: {name: rabbitmq}
spec:
  selector: {app: rabbitmq}
  ports: [{name: amqp, port: 5672}, {name: management, port: 15672}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rabbitmq}
data:
  enabled_plugins: "[rabbitmq_management]."
  rabbitmq.conf: |
    loopback_users = none
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rabbitmq}
spec:
  serviceName: rabbitmq
  selector: {matchLabels: {app: rabbitmq}}
  template:
    metadata: {labels: {app: rabbitmq}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: rabbitmq
          image: WORKER_IMAGE
          # Not Debian's wrapper, which switches user.
          command: [/usr/lib/rabbitmq/bin/rabbitmq-server]
          env:
            - {name: HOME, value: /tmp}
            - {name: RABBITMQ_NODENAME, value: rabbit@localhost}
            - {name: RABBITMQ_LOGS, value: "-"}
            # Erlang would size its tables by the limit on open files, which containers set very high.
            - {name: ERL_MAX_PORTS, value: "4096"}
            - {name: RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS, value: +S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none}
          volumeMounts: [{name: config, mountPath: /etc/rabbitmq}]
          resources: {requests: {cpu: 100m}} # so that booting workers do not starve it
          startupProbe: {tcpSocket: {port: 5672}, periodSeconds: 1, failureThreshold: 300}
      volumes: [{name: config, configMap: {name: rabbitmq}}]
