"""Three kinds of task with different appetites, and one that leaks."""

import time

import numpy as np

kept = []


def load(seed):
    time.sleep(0.1)  # in place of a read from storage
    return np.random.default_rng(seed).random(25_000)


def smooth(block):
    """Needs 40 MB while it runs."""
    return np.median(np.tile(block, (200, 1)), axis=0, overwrite_input=True)


def summarize(block):
    return float(block.mean())


def summarize_and_keep(block):
    kept.append(block.copy())  # the leak: 200 KB a task
    return summarize(block)
