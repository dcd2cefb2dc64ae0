"""Starts Celery as dumb-init or `tini -g` would in an image's entry point: SIGTERM goes to its children too."""

import os
import signal
import subprocess
import sys

celery = subprocess.Popen(
    ["python3", "-m", "celery", "--app", "default_tasks", "worker", "--queues", os.environ["QUEUE"], "--concurrency", os.environ["CONCURRENCY"]],
    start_new_session=True,
)
signal.signal(signal.SIGTERM, lambda number, _: os.killpg(celery.pid, number))
sys.exit(celery.wait())
