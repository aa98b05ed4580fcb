"""The list of sources."""

from collections.abc import Callable

from harness.sampler.sources import goroutines, gpu, heap
from harness.sampler.sources.source import Source, Subject

# Each gives None where it has nothing to measure.
SOURCES: tuple[Callable[[Subject], Source | None], ...] = (gpu.open_source, heap.open_source, goroutines.open_source)


def sources_for(subject: Subject) -> list[Source]:
    return [source for open_source in SOURCES if (source := open_source(subject))]
