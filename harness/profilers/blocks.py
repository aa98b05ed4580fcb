"""Any program on glibc's malloc: the types and sizes of live block that grow, as counted from outside."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from harness.meter.live.blocks import CPP, Block
from harness.meter.live.figures import NoFigure
from harness.model.recording import Floats
from harness.model.runtime import Runtime
from harness.profilers import symbols
from harness.profilers.holders import FEWEST_CENSUSES, LEAST_BYTES, keeps_rising, kept_pace
from harness.profilers.profile import Capture, Holder, Keeping, NoProfile
from harness.profilers.profiler import Case, Profiler, Window
from harness.text.units import format_size

ON_MALLOC = frozenset({Runtime.PYTHON, Runtime.NATIVE, Runtime.OTHER})
_COUNTS, _MOST_PROCESSES, _MOST_KINDS = 7, 4, 5
_LARGE_BYTES = 1 << 17  # a buffer that grows passes through many sizes
_MOSTLY = 0.7
_DEVIATIONS = 4  # a population of n that only turns over wanders by about the square root of n


class Blocks(Profiler):
    name = "a count of its live blocks"
    slowdown = 1
    notice = "it is only read"

    def __init__(self, case: Case, folder: Path) -> None:
        self._counts: defaultdict[int, list[tuple[float, Counter[Block]]]] = defaultdict(list)
        self._trouble = "it ended too soon"

    @staticmethod
    def fits(case: Case) -> bool:
        return "memory" in case.resources and bool(case.runtimes & ON_MALLOC)

    def observe(self, window: Window) -> None:
        pids: list[int] = []
        for _ in window.moments(_COUNTS):
            pids = pids or [*window.on_malloc()][:_MOST_PROCESSES]
            for pid in pids:
                began, count = time.time(), window.count_blocks(pid)
                if isinstance(count, NoFigure):
                    self._trouble = count.why
                else:
                    self._counts[pid].append(((began + time.time()) / 2, count))
            if pids and not self._counts:
                return

    def collect(self) -> Capture:
        if not (series := [each for each in self._counts.values() if len(each) >= FEWEST_CENSUSES]):
            raise NoProfile(f"Its live blocks could not be counted: {self._trouble}.")
        return Capture(holders=[holder for each in series for holder in growing_blocks(each)], has_only_types=True)


def growing_blocks(counts: Sequence[tuple[float, Counter[Block]]]) -> list[Holder]:
    """The largest first. Blocks with no type go by their size, within a factor of two."""
    kinds: defaultdict[tuple[str, str, int], dict[int, Floats]] = defaultdict(dict)
    for block in {block for _, count in counts for block in count}:
        language, name, size = block
        ceiling = 0 if name else 1 << (min(size, 2 * _LARGE_BYTES) - 1).bit_length()
        kinds[language, name, ceiling][size] = np.array([count[block] for _, count in counts], dtype=float)
    found = sorted(_holders(kinds, (counts[0][0], counts[-1][0])), key=lambda holder: -holder.size)
    return found[:_MOST_KINDS]


def _holders(kinds: dict[tuple[str, str, int], dict[int, Floats]], span: tuple[float, float]) -> Iterator[Holder]:
    for (language, name, ceiling), by_size in kinds.items():
        numbers = np.sum(list(by_size.values()), axis=0)
        sizes = np.sum([size * each for size, each in by_size.items()], axis=0)
        gained, more = sizes[-1] - sizes[0], int(numbers[-1] - numbers[0])
        is_many = more > _DEVIATIONS * math.sqrt(numbers[0])
        is_large = max(by_size) > _LARGE_BYTES  # they come in steps
        has_risen = sizes[-1] > sizes[len(sizes) // 2] > sizes[0] if is_large else is_many and _rises(sizes)
        if gained < LEAST_BYTES or not has_risen:
            continue
        commonest = max(by_size, key=lambda size: size * (by_size[size][-1] - by_size[size][0]))
        if name:
            name = symbols.demangled(name) if language == CPP else name
        elif commonest * (by_size[commonest][-1] - by_size[commonest][0]) >= _MOSTLY * gained and more > 1:
            name = f"blocks of about {format_size(commonest)}"
        elif ceiling > _LARGE_BYTES:
            name = f"blocks of over {format_size(_LARGE_BYTES)}"
        else:
            name = f"blocks of {format_size(ceiling // 2)} to {format_size(ceiling)}"
        kind = {"": "", CPP: "C++ class"}.get(language, "Python type")
        yield Holder(
            name, kind, gained, max(more, 0), keeping=Keeping.BLOCKS, span=span, kept_pace=max(kept_pace(sizes), 0)
        )


def _rises(sizes: Floats) -> bool:
    """Garbage that waits for a collector may hide the rise from one count to the next, but not that of its floor."""
    floors = np.array([part.min() for part in np.array_split(sizes, FEWEST_CENSUSES)])
    return keeps_rising(sizes) or (keeps_rising(floors) and floors[-1] > sizes[: len(sizes) // 3].max())
