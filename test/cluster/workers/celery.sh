# An entry script with no exec, so that SIGTERM never reaches Celery.
python3 -m celery --app default_tasks worker --queues "$QUEUE" --concurrency "$CONCURRENCY"
exit
