"""A FastAPI model server with one of four bugs, named by BUG. In all four, numpy allocates the memory in `encode`."""

import asyncio
import collections
import functools
import itertools
import os

import numpy as np
from fastapi import FastAPI

BUG = os.environ["BUG"]
app, ids, audited = FastAPI(), itertools.count(), asyncio.Event()
WEIGHTS = np.ones((2000, 768), dtype=np.float32)
RECENT = collections.deque(maxlen=200)
RESULTS, TASKS, ERRORS = {}, set(), []


def encode(item):
    return WEIGHTS[item % len(WEIGHTS)] * 2


class Scorer:
    def __init__(self, vector):
        self.vector = vector

    @functools.lru_cache(maxsize=None if BUG == "lru" else 10)  # noqa: B019
    def score(self):
        return float(self.vector.sum())


async def audit(vector):
    await audited.wait()


def validate(vector):
    raise ValueError("stale")


@app.get("/item/{item}")
async def predict(item: int):
    vector = encode(item)
    RECENT.append(encode(item + 1))
    if BUG == "dict":
        RESULTS[next(ids)] = vector
    elif BUG == "tasks":
        TASKS.add(task := asyncio.create_task(audit(vector)))
        task.add_done_callback(TASKS.discard)
    elif BUG == "exception":
        try:
            validate(vector)
        except ValueError as error:
            ERRORS.append(error)
    return {"score": Scorer(vector).score()}
