"""The abrupt changes in a curve's level."""

from dataclasses import dataclass

import numpy as np

from harness.model.recording import Floats

# A jump is a change this many times the typical one: four standard deviations, for normal noise.
_ABRUPT = 6
# On a curve without noise, it is at least this share of the largest change.
_LEAST_SHARE = 1 / 30


@dataclass(frozen=True)
class Jumps:
    starts: Floats
    widths: Floats
    sizes: Floats  # negative for a fall
    offsets: Floats  # for each point of the curve, the sum of the jumps so far


def find_jumps(x: Floats, y: Floats) -> Jumps:
    changes = np.diff(y)
    changes -= np.median(changes / np.diff(x)) * np.diff(x)
    after_start_up = np.abs(changes[len(changes) // 8 :])
    least = max(_ABRUPT * float(np.median(np.abs(changes))), _LEAST_SHARE * float(after_start_up.max()), 1e-2)
    direction = np.sign(changes) * (np.abs(changes) > least)
    offsets = np.append(0, np.cumsum(changes * np.abs(direction)))
    edges = np.flatnonzero(np.diff(direction, prepend=0, append=0))
    jumping = direction[edges[:-1]] != 0
    firsts, lasts = edges[:-1][jumping], edges[1:][jumping]
    return Jumps(x[firsts], x[lasts] - x[firsts], offsets[lasts] - offsets[firsts], offsets)
