"""A Celery app, and the client that keeps it busy. With LEAK set, each task keeps 40 KB, up to 200 MB a worker."""

import hashlib
import itertools
import os
import time

from celery import Celery

MOST_KEPT = 5000

app = Celery("tasks", broker=os.environ["BROKER"], backend=os.environ["BROKER"])
thumbnails: list[bytes] = []


@app.task(name="resize")
def resize(number: int) -> str:
    thumbnail = number.to_bytes(8) * 5000
    if os.environ.get("LEAK") and len(thumbnails) < MOST_KEPT:
        thumbnails.append(thumbnail)
    return hashlib.sha256(thumbnail).hexdigest()


if __name__ == "__main__":
    for number in itertools.count(1):
        result = resize.delay(number)
        result.get(timeout=30)
        result.forget()
        print("tasks done:", number)
        time.sleep(0.015)
