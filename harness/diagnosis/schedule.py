"""Which processes to profile, from when, and for how long, going by the run that failed."""

from dataclasses import dataclass

import numpy as np

from harness.model.recording import Recording
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.status import Status

_SHORTEST_WARMUP_SHARE, _LONGEST_WARMUP_SHARE = 0.15, 0.6
_LONGEST_WARMUP_S = 900.0
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 45.0, 600.0
_WINDOW_SHARE = 0.1  # of the run, so that it holds several of any cycle that the verdict saw through
_PLAIN_GROWTH_BYTES = 20e6
_ROUNDS = 16


@dataclass(frozen=True)
class Schedule:
    span_s: float  # how long the process ran
    warmup_s: float
    window_s: float  # how long to track it, if it lasts that long
    rate: float  # bytes a second, after warm-up

    @property
    def expected_s(self) -> float:
        return min(self.window_s, self.span_s - self.warmup_s)


def suspects(workload: WorkloadResult) -> list[ProcessResult]:
    """Those whose memory failed a check, in a workload that failed or a control that was caught."""
    if workload.status is not (Status.PASS if workload.control else Status.FAIL):
        return []
    failed = [
        process
        for process in workload.processes
        if any(check.resource == "memory" and check.status is Status.FAIL for check in process.checks)
    ]
    measured = [process for process in workload.processes if "memory" in process.stats]
    if workload.aborted and measured and not failed:
        return [max(measured, key=lambda process: process.stats["memory"].max - process.stats["memory"].min)]
    return failed


def schedule(process: ProcessResult, recording: Recording, rounds: int | None) -> Schedule:
    span_s = float(recording.position[-1])
    ends = [check.warmup_end for check in process.checks if (check.resource, check.rule) == ("memory", "growth")]
    warmup_s = next(filter(None, [*ends, process.stats["memory"].warmup_end]), 0.0)
    if process.applied.warmup.kind == "auto":
        warmup_s = min(max(warmup_s, _SHORTEST_WARMUP_SHARE * span_s), _LONGEST_WARMUP_SHARE * span_s)
    warmup_s = min(warmup_s, _LONGEST_WARMUP_S)
    memory = recording.series["memory"]
    after = memory[(recording.position >= warmup_s) & ~np.isnan(memory)]
    rate = 0.0
    if len(after) > 1 and span_s > warmup_s:
        early, late = map(np.median, np.array_split(after, 2))
        rate = max(0.0, float(2 * (late - early) / (span_s - warmup_s)))
    needs = [
        _SHORTEST_WINDOW_S,
        _WINDOW_SHARE * span_s,
        _PLAIN_GROWTH_BYTES / rate if rate else 0,
        _ROUNDS * span_s / rounds if rounds else 0,
    ]
    return Schedule(span_s, warmup_s, min(max(needs), _LONGEST_WINDOW_S), rate)
