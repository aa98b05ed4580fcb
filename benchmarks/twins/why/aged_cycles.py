"""Each round's updates sit in a cycle that has aged, so only a full collection frees them."""

import gc
import time

import numpy as np

CONFIG = [[n] for n in range(400_000)]  # a large old generation makes full collections rare


class Task:
    def __init__(self):
        self.context = {"task": self}
        self.weights = np.ones(250_000)


gc.collect()
for _ in range(1, 10_000):
    task = Task()
    events = [[n] for n in range(9000)]  # the round's own work ages the task
    time.sleep(0.25)
    del task, events
