"""The list of sources."""

from collections.abc import Callable, Sequence

from harness.sampler.sources import gauges, goroutines, gpu, heap
from harness.sampler.sources.source import Source, Subject

# Each gives none where it has nothing to measure.
SOURCES: tuple[Callable[[Subject], Sequence[Source]], ...] = (
    gpu.open_sources,
    heap.open_sources,
    goroutines.open_sources,
    gauges.open_sources,
)


def sources_for(subject: Subject) -> list[Source]:
    return [source for open_sources in SOURCES for source in open_sources(subject)]
