"""The application of celery.go's workers. It has every default but those in SETTINGS."""

import json
import os
import time

from celery import Celery

app = Celery()
app.conf.update(json.loads(os.environ["SETTINGS"]))


@app.task(name="job")
def job(path, seconds, _argument):
    """Keeps the records that job.go reads."""

    def record(event):
        with open(f"{path}.{event}", "a") as file:
            print(os.environ["POD"], file=file)

    record("started")
    if seconds:
        time.sleep(seconds)
    else:
        while not os.path.exists(f"{path}.released"):
            time.sleep(0.1)
    record("finished")
