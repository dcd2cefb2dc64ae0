"""A Celery application, with the settings of examples/celery."""

from celery import Celery

from ledger import work

app = Celery()
app.config_from_object("celeryconfig")
app.task(name="job")(work)
