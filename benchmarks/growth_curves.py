"""Seeded curves of each shape that the growth rule has to pass or fail, over a run from 0 to 1."""

import numpy as np

MB = 10**6


def _between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wander(rng, x, memory):
    """Unit noise that remembers its past for this share of the run."""
    keep = np.exp(-1 / (memory * len(x)))
    values = [rng.normal()]
    for shock in rng.normal(size=len(x) - 1) * np.sqrt(1 - keep**2):
        values.append(keep * values[-1] + shock)
    return np.array(values)


def _teeth(rng, x, count, jitter=0.0):
    lengths = rng.uniform(1 - jitter, 1 + jitter, int(2 * count) + 4) / count
    edges = np.cumsum(np.append(-rng.uniform() * lengths[0], lengths))
    return (x - edges[np.searchsorted(edges, x, side="right") - 1]) * count


def _wave(rng, x, count):
    return 0.5 + 0.5 * np.sin(2 * np.pi * (count * x + rng.uniform()))


def _pulses(rng, x):
    values = np.zeros(len(x))
    for start in rng.uniform(size=rng.integers(1, 12)):
        values[(x >= start) & (x < start + rng.uniform(0.004, 0.025))] = rng.uniform(0.3, 1)
    return values


def _warmup(rng, x):
    end = rng.uniform(0.1, 0.6)
    stages = rng.integers(2, 7)
    ramp = np.minimum(x / end, 1)
    return [ramp, 1 - np.exp(-5.5 * x / end), np.floor(ramp * stages) / stages, ramp**2 * (3 - 2 * ramp)][
        rng.integers(4)
    ]


# Each takes a generator, the run, and an amount that stands clear of the noise and of what is too small to matter.
HEALTHY = {
    "flat": lambda r, x, a: 0 * x,
    "warm-up": lambda r, x, a: 3 * a * _warmup(r, x),
    "sawtooth": lambda r, x, a: 3 * a * _teeth(r, x, _between(r, 3, 40)),
    "uneven sawtooth": lambda r, x, a: 3 * a * _teeth(r, x, _between(r, 4, 30), 0.4),
    "spikes": lambda r, x, a: 5 * a * _pulses(r, x),
    "dips": lambda r, x, a: a * (1 - _pulses(r, x)),
    "one late step": lambda r, x, a: a * np.clip((x - r.uniform(0.4, 0.95)) / r.choice([1e-9, 0.02]), 0, 1),
    "warm-up and a step": lambda r, x, a: 3 * a * _warmup(r, x) + a * r.uniform(0.2, 1) * (x > r.uniform(0.6, 0.95)),
    "waves": lambda r, x, a: 3 * a * _wave(r, x, _between(r, 1.5, 12)),
    "warm-up and sawtooth": lambda r, x, a: 3 * a * _warmup(r, x) + a * _teeth(r, x, _between(r, 5, 30), 0.2),
    "warm-up and waves": lambda r, x, a: 3 * a * _warmup(r, x) + a * _wave(r, x, _between(r, 4, 12)),
    "wander": lambda r, x, a: a * (1 + 0.2 * _wander(r, x, _between(r, 0.005, 0.08))),
    "falling": lambda r, x, a: a * (1 - np.minimum(x / r.uniform(0.2, 1.5), 1)),
    "last burst or drop": lambda r, x, a: a * r.choice([-0.5, 5]) * np.clip((x - r.uniform(0.95, 0.99)) * 50, 0, 1),
    "drift": lambda r, x, a: r.uniform(0, 0.5) * MB * x,
}
LEAKY = {
    "steady": lambda r, x, a: a * x,
    "after warm-up": lambda r, x, a: a * (x + _between(r, 1, 10) * _warmup(r, x)),
    "staircase": lambda r, x, a: a * np.floor(x * (steps := _between(r, 4, 20)) + r.uniform()) / steps * 1.5,
    "uneven staircase": lambda r, x, a: a * (x[:, None] > (np.arange(8) + r.uniform(size=8)) / 8).mean(axis=1) * 1.5,
    "rising troughs": lambda r, x, a: a * (x + _between(r, 0.3, 4) * _teeth(r, x, _between(r, 4, 30))),
    "uneven rising troughs": lambda r, x, a: a * (x + _between(r, 0.3, 3) * _teeth(r, x, _between(r, 5, 30), 0.4)),
    "under waves": lambda r, x, a: a * (x + _between(r, 0.3, 4) * _wave(r, x, _between(r, 2.5, 10))),
    "under spikes": lambda r, x, a: a * (x + 5 * _pulses(r, x)),
    "with dips": lambda r, x, a: a * (x + 1 - _pulses(r, x)),
    "with a step": lambda r, x, a: a * (x + _between(r, 0.3, 5) * (x > r.uniform(0.3, 0.95))),
    "under wander": lambda r, x, a: a * (x + _between(r, 0.05, 0.2) * _wander(r, x, _between(r, 0.003, 0.03))),
    "late start": lambda r, x, a: a * np.maximum(0, x - (start := r.uniform(0.3, 2 / 3))) / (1 - start),
    "freed at exit": lambda r, x, a: a * x * (x < r.uniform(0.955, 0.995)),
}
POOLS = {"busy pool": False, "leak under a busy pool": True}
SMALLEST = "smallest that matters"
SHAPES = {**dict.fromkeys(HEALTHY, False), **dict.fromkeys([*LEAKY, SMALLEST], True), **POOLS}


def generate(shape, seed, samples=None):
    """The resource, and its values."""
    rng = np.random.default_rng([seed, *shape.encode()])
    x = np.linspace(0, 1, samples or int(_between(rng, 60, 2000)))
    if shape in POOLS:
        swing = _between(rng, 1, 8)
        pool = 5 * swing + swing * _wander(rng, x, _between(rng, 0.002, 0.02))
        return "fds", np.round(pool) + POOLS[shape] * np.floor(max(7, swing * rng.uniform(4, 10)) * x)
    footprint = _between(rng, 10 * MB, 2000 * MB)
    least = max(MB, footprint / 100)
    amount = least if shape == SMALLEST else least * _between(rng, 1.5, 30)
    values = footprint + (HEALTHY | LEAKY).get(shape, LEAKY["steady"])(rng, x, amount)
    noise = rng.normal(size=len(x)) if rng.uniform() < 0.6 else rng.exponential(size=len(x))
    values = values + noise * amount * rng.choice([0, 0.01, 0.04, 0.1])
    values[: rng.integers(0, 3)] *= 0.1  # start-up
    return "memory", np.round(values / 4096) * 4096
