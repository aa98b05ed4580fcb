"""What a pass needs: the signal was watched, the work was done, a leak would show, and nothing was disturbed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.analyzer import conduct
from harness.analyzer.decision import Objection, Testimony, Weight
from harness.analyzer.growth import tuning
from harness.analyzer.growth.holes import find_holes
from harness.analyzer.heap import has_unseen_heap, is_heap_seen
from harness.analyzer.overtime import stops_with_the_hang_ups
from harness.analyzer.series import every_reading, measured, ready_at
from harness.model.record import Collections, Coverage, UnseenHeap, Work
from harness.model.recording import Recording
from harness.model.signals import OPEN_FILES, SMALLEST_PROCESS_BYTES
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.text.units import format_size, format_span, plural

# Of the run. A signal may end this long before it does, or within so many of its own gaps; and more is an error.
_MAY_END_EARLY, _GAPS, _MOST_MISSING = 0.05, 3, 0.25
_MAY_BEGIN_LATE = 0.5  # as GPU memory does, when a model is loaded on first use
# Caches and pools fill with a program's first few hundred requests, by about so many times the floor.
_LITTLE_WORK, _SMALL_RISE = 500, 4
_MANY_DESCRIPTORS = 100  # a tenth of the usual limit


@dataclass(frozen=True)
class Circumstances:
    """What whoever made a recording states about it. By default it is taken as it is, like a file."""

    is_live: bool = False  # the harness ran it, and so has to show that it worked
    ended_at: float | None = None  # when the measuring ended. None for when the recording does
    overtime_at: float | None = None
    has_teardown: bool = False
    programs: Mapping[str, float] = field(default_factory=dict)  # the share of the run for which each was in the tree
    work: Work | None = None
    work_is_shared: bool = False
    has_uncounted_work: bool = False  # of a client beside those that are counted
    unseen_heap: UnseenHeap | None = None
    collections: Collections | None = None
    of_the_workload: Sequence[Objection] = ()
    coverage: Coverage | None = None


def _from_its_reader(coverage: Coverage | None, check: CheckResult) -> Iterator[Objection]:
    if coverage is None:
        return
    if coverage.missing:
        yield Objection(Weight.VOID, coverage.missing)
    if coverage.doubt and check.rule == "growth":
        yield Objection(Weight.DOUBT, coverage.doubt, "lives")
    if check.rule == "peak" and (highest := coverage.highest_left_out or 0) > (check.limit or np.inf):
        yield Objection(Weight.VOID, f"A figure that was left out, {format_size(highest)}, is above the limit.")


class Witness:
    """Of one recording. `heap_part` is where its live heap was measured, and `overtime` any other that it had."""

    def __init__(
        self, recording: Recording, heap_part: Recording, overtime: Recording | None, circumstances: Circumstances
    ) -> None:
        self._overtime = overtime
        self._recording, self._heap_part, self._circumstances = recording, heap_part, circumstances
        self._elsewhere = conduct.launchers(recording, circumstances.programs)
        self.conduct = [] if self._elsewhere else conduct.objections(recording, self._has_own_work)

    @property
    def _has_own_work(self) -> bool:
        return bool(
            self._circumstances.work and self._circumstances.work.done and not self._circumstances.work_is_shared
        )

    def testimony(self, check: CheckResult) -> Testimony:
        watched = [*self._elsewhere, *self._watched(check), *conduct.at_its_limit(self._recording, check.resource)]
        return Testimony(watched, self._worked(check), self._visible(check), [*self._undisturbed(check)])

    def _watched(self, check: CheckResult) -> Iterator[Objection]:
        key = OPEN_FILES + check.pattern if check.pattern else check.resource
        recording = self._heap_part if key == "heap" else self._recording
        if (series := every_reading(recording, key)) is None:
            return  # the check has nothing to judge
        yield from _from_its_reader(self._circumstances.coverage, check)
        if key == "memory" and not recording.memory_is_live and series.values.max() < SMALLEST_PROCESS_BYTES:
            most = format_size(series.values.max())
            yield Objection(Weight.ERROR, f"Its memory is never above {most}, which no process is. Check the unit.")
        if recording.restarts_each_round:
            return  # a brief life may end before a source has answered
        start, end = max(recording.position[0], ready_at(recording)), float(recording.position[-1])
        if self._circumstances.ended_at is not None and (
            recording is not self._recording or self._circumstances.overtime_at is None
        ):
            end = max(end, self._circumstances.ended_at)
        span, gaps, what = end - start, np.diff(series.position), "open files" if check.pattern else check.signal.noun
        if span <= 0:
            return

        def part(length: float) -> str:
            return f"{format_span(length, recording.axis)} of {format_span(span, recording.axis)}"

        missing = end - series.position[-1]
        if missing > max(_MAY_END_EARLY * span, _GAPS * gaps[-10:].max(initial=0) if len(gaps) > 1 else span / 2):
            is_error = missing > _MOST_MISSING * span and key != "heap"
            message = f"There is no sample of the {what} for the last {part(missing)}. Find out why they stopped."
            yield Objection(Weight.ERROR if is_error else Weight.VOID, message)
        elif (late := series.position[0] - start) > _MAY_BEGIN_LATE * span and key != "heap":
            yield Objection(
                Weight.VOID, f"There is no sample of the {what} for the first {part(late)}. Run for longer."
            )
        elif check.rule != "growth" and (unseen := gaps[find_holes(series.position)].sum()) > _MOST_MISSING * span:
            yield Objection(Weight.VOID, f"There is no sample of the {what} for {part(unseen)}. Find out why.")

    def _worked(self, check: CheckResult) -> list[Objection] | None:
        circumstances, recording = self._circumstances, self._recording
        if not circumstances.is_live:
            return [*self.conduct, *([] if "cpu" in recording.series else [Objection(Weight.PARTLY, "")])]
        if not (recording.series.keys() & {"cpu", "work"} or check.nothing_to_judge or self._elsewhere):
            return None
        found = [*self.conduct, *circumstances.of_the_workload]
        if circumstances.work and check.status is Status.FAIL and check.rule == "growth":
            found += self._too_little_work(check, circumstances.work.done)
        elif circumstances.work and not circumstances.work.done:
            found.append(Objection(Weight.VOID, "No request was done. Check that the load reaches it."))
        return found

    def _too_little_work(self, check: CheckResult, done: int) -> Iterator[Objection]:
        if not done:
            yield Objection(Weight.START_UP, "No request was done, so all of its rise may be start-up.")
            return
        gained = (check.rate_per_request or np.inf) * done
        is_small = check.signal.unit == "bytes" and check.limit is None and gained < _SMALL_RISE * check.signal.floor
        is_little = done < _LITTLE_WORK and not self._circumstances.has_uncounted_work
        if is_small and is_little and not stops_with_the_hang_ups(check, self._overtime):
            run_for = float(np.ptp(self._recording.position)) * max(2 * _LITTLE_WORK / done, tuning.LONGER)
            message = (
                f"Its {check.signal.label} rose by {format_size(gained)} over {plural(done, 'request')}. So small a "
                "rise on so little work may be caches and pools that are still filling. "
                f"Run for {format_span(run_for, 'second')} to tell, or send more."
            )
            yield Objection(Weight.PERHAPS_HARMLESS, message, "little_work", run_for=run_for)

    def _visible(self, check: CheckResult) -> list[Objection]:
        if check.resource != "heap" and check.key != "memory.growth":
            return []  # the signal is the very thing that is held to the rule
        if has_unseen_heap(self._heap_part):
            unseen = self._circumstances.unseen_heap
            why = f"Its live heap was not seen: {unseen.why}." if unseen else "Its live heap was not seen."
            if check.resource == "heap" or (unseen and unseen.was_sought):
                return [Objection(Weight.VOID, f"{why} `heap: off` judges its resident memory alone.")]
            return [Objection(Weight.NO_BOUND, f"{why} A leak can hide in room that the runtime already has.")]
        is_live = check.resource == "heap" or self._recording.memory_is_live or is_heap_seen(self._heap_part)
        return [] if is_live else [Objection(Weight.PARTLY, "")]  # the verdict then speaks of resident memory

    def _undisturbed(self, check: CheckResult) -> Iterator[Objection]:
        """Where collections release anything but garbage, the sampler puts them off until overtime."""
        if (forced := self._circumstances.collections) is None:
            return
        if check.resource == "memory" and check.rule != "growth" and self._circumstances.overtime_at is None:
            yield Objection(Weight.PARTLY, "Forced collections lowered it.")
        descriptors = measured(self._recording, "fds")
        if check.key == "fds.growth" and check.limit is None and forced.closed_per_second and descriptors:
            low, high = descriptors.values[len(descriptors) // 2 :].min(), descriptors.values.max()
            if high - low >= _MANY_DESCRIPTORS:
                rate = check.signal.rate(forced.closed_per_second, "second")
                message = (
                    f"It drops descriptors without closing them: {rate}. "
                    f"They stay open until its collector happens to run, and it had {high:,.0f} at once."
                )
                yield Objection(Weight.EXHAUSTED, message, "dropped", per_second=forced.closed_per_second)
