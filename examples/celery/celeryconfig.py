"""Optional, and only for tasks that are safe to run twice. Load with app.config_from_object("celeryconfig").

On RabbitMQ, these settings also let `source: rabbitmq` see the running tasks.
"""

import os

broker_url = os.environ["BROKER_URL"]

# By default Celery acknowledges a task before running it, so one whose node fails is lost.
task_acks_late = True

# Hold no more tasks than are running, so that the rest stay in the queue for new pods.
worker_prefetch_multiplier = 1
