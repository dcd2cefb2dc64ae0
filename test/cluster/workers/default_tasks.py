"""A Celery application with every default."""

import os

from celery import Celery

from ledger import work

app = Celery(broker=os.environ["BROKER_URL"])
app.task(name="job")(work)
