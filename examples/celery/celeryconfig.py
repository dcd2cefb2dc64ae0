"""Load with app.config_from_object("celeryconfig")."""

import os

broker_url = os.environ["BROKER_URL"]

# By default Celery acknowledges a task before running it, and RabbitMQ forgets that it exists.
task_acks_late = True

# Hold no more tasks than are running, so that the rest stay in the queue for new pods.
worker_prefetch_multiplier = 1
