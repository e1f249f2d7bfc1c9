"""Retries a task twice and rejects it until the file "fixed" exists, and then
writes what it was given to the file "handled"."""

import os

from celery import Celery
from celery.exceptions import Reject
from kombu import Queue

app = Celery("shop", broker=os.environ["AMQP_URL"])
app.conf.update(
    task_queues=[Queue("orders", no_declare=True)],
    task_default_queue="orders",
    task_acks_late=True,
    worker_enable_remote_control=False,
)


@app.task(bind=True, name="shop.charge")
def charge(self, order):
    if os.path.exists("fixed"):
        with open("handled", "a") as handled:
            handled.write(f"order {order} after {self.request.retries} retries\n")
    elif self.request.retries < 2:
        raise self.retry(countdown=0)
    else:
        raise Reject("no stock", requeue=False)


charge.delay(7)
app.worker_main(["worker", "--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"])
