apiVersion: v2
name: busyhold
description: A KEDA external scaler for Sidekiq, Celery and RabbitMQ that does not scale away a worker in the middle of a job
type: application
version: 0.2.0
# The Makefile reads the project's version from here.
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [keda, autoscaling, sidekiq, rabbitmq, celery]
