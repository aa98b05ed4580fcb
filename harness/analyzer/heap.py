"""One verdict on the growth of memory, from the live heap and from what lies outside it.

An allocator or a collector takes and returns pages as it likes, so their sum says little about a leak.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.analyzer.decision import Objection, Weight, overruled
from harness.analyzer.growth import tuning
from harness.analyzer.series import Series, measured, ready_at
from harness.model.checks import Rule
from harness.model.recording import Floats, Recording
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.text.units import MB, format_size, format_span, plural

Judge = Callable[[Recording, Rule], CheckResult | None]

# Runtimes with less than this share of a tree's memory are helpers, such as a test's browser driver.
_MATTERS = 0.1
# A curve stands for the run if no part of this length, as a share of the run, lacks a sample.
_LONGEST_GAP = 0.3
# Compilers and collectors leave malloc's arenas larger, in a few jumps. After the first quarter of a run, healthy
# Node programs gained up to 4 MB so, and a healthy Tomcat up to 25 MB.
_SURELY_THE_RUNTIMES_BYTES, _PERHAPS_THE_RUNTIMES_BYTES = 5 * MB, 48 * MB
_SLICES = 8
_TOO_WIDE = 3  # times the rise that it is to explain; healthy servers with cyclic garbage came to 1.7
_STEADY_BYTES = 2 * MB  # the Parallel collector's own tables crept by 1 MB
# Live data that moves from one arena to another leaves at most its own size behind. More is large, within these bounds.
_LARGE_RETENTION_BYTES = 32 * MB, 256 * MB
_GO_COLLECTS_WITHIN_S, _FEWEST_OF_GO = 120.0, 3  # its runtime forces one if there has been none


def check_with_heap(recording: Recording, heap_part: Recording, rule: Rule, judge: Judge) -> CheckResult | None:
    """Any rule. `heap_part` is where the live heap was measured, and `judge` holds one curve to the rule."""
    if rule.resource == "heap":
        check = judge(_by_heap(heap_part) if rule.name == "growth" else heap_part, rule)
        is_moot = (
            check and rule.origin == "default" and check.status is not Status.FAIL and _tells_little(check, heap_part)
        )
        return None if is_moot else check and _beside_level_memory(check, recording, rule, judge)
    check = judge(recording, rule)
    if check is None or check.nothing_to_judge or (rule.resource, rule.name) != ("memory", "growth"):
        return check
    if _covers(measured(recording, "outside_heap"), recording):
        check = _from_two_curves(check, recording, heap_part, rule, judge)
    if check.status is not Status.PASS and check.decided_by != "too_short" and has_unseen_heap(heap_part):
        return check.saying("Its live heap was not seen, so this may be only the runtime enlarging its heap.")
    return check


def _beside_level_memory(heap: CheckResult, recording: Recording, rule: Rule, judge: Judge) -> CheckResult:
    """Requests that are open make a heap swing. That alone is no reason to doubt a process whose memory passes."""
    if heap.status is Status.INCONCLUSIVE and heap.decided_by == "clear" and heap.interval and is_read(recording):
        memory = judge(recording, rule.replace(resource="memory"))
        if memory and memory.at_most is not None and heap.per:  # a look at a run that may go on gives no bound
            at_most = tuning.BOUND_ERRORS * heap.interval[1]
            message = (
                f"No growth of the live heap is clear of its swings: at most {heap.signal.rate(at_most, heap.per)}."
            )
            return overruled(heap, Objection(Weight.HARMLESS, message, "clear", at_most=at_most))
    return heap


def is_read(recording: Recording) -> bool:
    """Whether its heaps were read from outside. Where that tells nothing, resident memory serves."""
    allocator, heap = measured(recording, "allocator"), measured(recording, "heap")
    return allocator is not None and heap is not None and 2 * len(allocator) > len(heap)


def _tells_little(heap: CheckResult, recording: Recording) -> bool:
    """What was seen may be no more than the heap of `npm`, or of the first seconds."""
    if has_unseen_heap(recording):
        return True
    is_partial = not _covers(measured(_by_heap(recording), "heap"), recording, to_its_end=True)
    return is_read(recording) and (is_partial or heap.decided_by in ("too_short", "holes"))


def _by_heap(recording: Recording) -> Recording:
    """Go's figure is news only after a collection."""
    series = recording.series
    if (counts := measured(recording, "go_collections")) and "heap" in series:
        is_news = np.isin(recording.position, counts.position[np.append(True, np.diff(counts.values) != 0)])
        series = {**series, "heap": np.where(is_news, series["heap"], np.nan)}
    return replace(recording, series=series, members=recording.heaps if len(recording.heaps) > 1 else ())


def _from_two_curves(
    whole: CheckResult, recording: Recording, heap_part: Recording, rule: Rule, judge: Judge
) -> CheckResult:
    heap = None if has_unseen_heap(heap_part) else judge(_by_heap(heap_part), rule.replace(resource="heap"))
    outside = _check_outside(recording, rule, judge)
    if outside and outside.status is Status.FAIL:
        return whole if whole.status is Status.FAIL and _is_mallocs(recording) else outside
    if heap is None or outside is None or heap.status is Status.FAIL or whole.decided_by == "untested":
        return whole
    if is_read(recording) and _tells_little(heap, recording):
        is_gos = "go_collections" in recording.series and whole.status is not Status.PASS
        return _between_rare_collections(whole, outside, recording) if is_gos else whole
    if heap.status is outside.status is Status.PASS and not _may_be_live(whole, heap, recording):
        return _with_level_heap(whole, heap, outside, recording)
    if whole.status is Status.PASS or _is_mallocs(recording):
        return whole
    if heap.status is Status.PASS:
        return outside.replace(message=f"The live heap is level. {outside.message}")
    message = "Memory rose, which may be only the runtime enlarging its heap. The live heap cannot tell yet."
    return overruled(whole, Objection(Weight.PERHAPS_HARMLESS, message, "runtime", run_for=heap.run_for))


def _may_be_live(whole: CheckResult, heap: CheckResult, recording: Recording) -> bool:
    """A heap that swings passes with a wide bound. It then cannot lay a rise of resident memory to the allocator."""
    rate, bound, series = whole.value or 0, heap.at_most or 0, measured(recording, "heap")
    if whole.status is Status.PASS or not (_is_mallocs(recording) and series and 0 < rate < bound):
        return False
    if bound > _TOO_WIDE * rate or heap.per != whole.per:
        return True
    since = whole.warmup_end or float(recording.position[0])
    lows, resident = (_lows_by_third(each, since) for each in (series, measured(recording, "memory") or series))
    return len(lows) == len(resident) == 3 and bool(np.diff(lows).min() > np.diff(resident).mean() / 2 > 0)


def _lows_by_third(series: Series, since: float) -> list[float]:
    return [part.min() for part in np.array_split(series.values[series.position >= since], 3) if len(part)]


def _is_mallocs(recording: Recording) -> bool:
    """It has no collector that sets a goal for its heap, and no tables of a compiler or a collector."""
    return is_read(recording) and "go_collections" not in recording.series


def _check_outside(recording: Recording, rule: Rule, judge: Judge) -> CheckResult | None:
    check = judge(_by_heap(recording), rule.replace(resource="outside_heap"))
    if check is None:
        return None
    check = check.replace(resource="memory", fit=None)  # which lies on a curve that is not drawn
    curves = [each for each in recording.heaps if each.name == check.member] or [recording]
    series = measured(curves[0], "outside_heap")
    if check.status is Status.PASS or check.decided_by == "untested" or check.interval is None or series is None:
        return check
    floors = np.array([part.min() for part in np.array_split(series.values, _SLICES) if len(part)])
    gained = max(floors[-1] - floors[len(floors) // 4], 0)
    if _is_mallocs(recording) or _rises_steadily(floors) or gained > _PERHAPS_THE_RUNTIMES_BYTES:
        is_sure = check.status is Status.FAIL
        advice = "This is native memory, so look at mapped memory, buffers, native libraries and addons."
        return check.saying(advice) if is_sure else check
    highest = max(check.interval[1], 0)
    rose = f"Memory outside the heap rose by {format_size(gained)}"
    if gained > _SURELY_THE_RUNTIMES_BYTES:
        message = f"{rose} in a few jumps, as it may while code is being compiled. Run three times as long to tell."
        run_for = 3 * float(np.ptp(series.position))
        return overruled(check, Objection(Weight.PERHAPS_HARMLESS, message, "runtime", run_for=run_for))
    message = f"{rose}, which is no more than the runtime's own compilers and tables take."
    return overruled(check, Objection(Weight.HARMLESS, message, "runtime", at_most=highest))


def _rises_steadily(floors: Floats) -> bool:
    """A leak adds to nearly every slice of the run, also the last ones."""
    steps = np.sort(np.diff(floors)[1:])
    late = np.diff(floors)[-3:]
    return len(steps) > 2 and bool(min(steps[1], np.median(late)) * len(floors) > _STEADY_BYTES)


def _with_level_heap(whole: CheckResult, heap: CheckResult, outside: CheckResult, recording: Recording) -> CheckResult:
    since = whole.warmup_end or max(ready_at(recording), float(recording.position[0]))
    (level, rose), (live, kept) = (_level_and_gain(measured(recording, key), since) for key in ("memory", "heap"))
    if whole.status is Status.PASS and 2 * kept > rose > whole.signal.floor:
        return whole  # a step that the program keeps, which that verdict names
    keeper = "The runtime enlarged its heap"
    if _is_mallocs(recording):
        held, retained = _level_and_gain(measured(recording, "allocator"), since)
        # Pages that a fork copies are no allocator's doing, and one that is not known may hide a leak.
        if rose - retained > max(rose / 2, whole.signal.floor) or (whole.status is Status.PASS and 2 * held < level):
            return whole
        if whole.status is Status.FAIL and retained > np.clip(live, *_LARGE_RETENTION_BYTES):
            return whole.saying(
                "Its live heap is level, so this is freed memory that the allocator keeps. That is large and does not "
                "slow, so it ends in the same kill as a leak. Try MALLOC_ARENA_MAX=2, or another allocator."
            )
        keeper = "The allocator keeps memory that the program has freed"
    message, at_most = "No sustained growth of memory: the live heap and the memory outside it", None
    if heap.at_most is not None and outside.at_most is not None and heap.per and heap.per == outside.per:
        at_most = heap.at_most + outside.at_most
        message += f" grow by at most {whole.signal.rate(at_most, heap.per)}."
    else:
        message += " pass."
    if whole.status is not Status.PASS or rose > whole.signal.floor / 10:
        message += f" {keeper}, and resident memory rose by {format_size(max(rose, 0))}."
    if whole.status is Status.PASS:
        return whole.replace(message=message, at_most=at_most if heap.per == whole.per else whole.at_most)
    explained = Objection(Weight.HARMLESS, message, "runtime", at_most=at_most)
    return overruled(outside.replace(status=whole.status, warmup_end=whole.warmup_end), explained)


def _level_and_gain(series: Series | None, since: float) -> tuple[float, float]:
    """At the end, and from `since` until then."""
    if series is None:
        return 0, 0
    values = series.values[min(int(np.searchsorted(series.position, since)), len(series) - 1) :]
    count = max(len(values) // (4 * _SLICES), 3)
    last = float(np.median(values[-count:]))
    return last, last - float(np.median(values[:count]))


def _between_rare_collections(whole: CheckResult, outside: CheckResult, recording: Recording) -> CheckResult:
    """Go's memory creeps up to its collector's goal, which a large heap may take minutes to reach."""
    heap, span = measured(_by_heap(recording), "heap"), float(np.ptp(recording.position))
    live = heap.values[1:] if heap else np.empty(0)  # the first may be from its start-up
    least = max(whole.signal.floor, float(np.median(live)) / 100) if len(live) else 0
    if len(live) > 1 and (np.diff(live) > 0).all() and live[-1] - live[0] > least:
        return whole
    count = plural(len(live), "collection")
    is_recent = heap is not None and recording.position[-1] - heap.position[-1] < span / 2
    if (
        len(live) < _FEWEST_OF_GO
        or not is_recent
        or outside.status is not Status.PASS
        or live[-1] - live[:-1].max() > least
    ):
        run_for = max(2 * span, (_FEWEST_OF_GO + 2) * _GO_COLLECTS_WITHIN_S)
        message = (
            f"Memory rose, which may be only Go's garbage, and {count} cannot tell. "
            f"Run for {format_span(run_for, 'second')}, or give its `pprof:` address."
        )
        return overruled(whole, Objection(Weight.PERHAPS_HARMLESS, message, "runtime", run_for=run_for))
    assert heap is not None
    pace = (float(np.ptp(live)) + least) / float(heap.position[-1] - heap.position[1])
    at_most = None
    if outside.at_most is not None and whole.value and whole.rate_per_second:
        at_most = outside.at_most + pace * whole.value / whole.rate_per_second
    bound = f" It grows by at most {whole.signal.rate(at_most, whole.per)}." if at_most and whole.per else ""
    message = (
        f"Memory rose only by Go's garbage: its live heap was level at {format_size(live[-1])} through {count}.{bound}"
    )
    return overruled(
        outside.replace(status=whole.status), Objection(Weight.HARMLESS, message, "runtime", at_most=at_most)
    )


def with_echo(checks: list[CheckResult], recording: Recording) -> list[CheckResult]:
    """Where resident memory shows a leak in the heap that was read, the check on memory tells of both."""
    failed = {check.key: check for check in checks if check.status is Status.FAIL}
    heap, memory = failed.get("heap.growth"), failed.get("memory.growth")
    if not (heap and memory and heap.value and heap.per and memory.value and is_read(recording)):
        return checks
    is_anothers = heap.member and memory.member and heap.member != memory.member
    if is_anothers or (heap.per == memory.per and heap.value < memory.value / 2):  # that rise has another cause
        return checks
    kept = f"Its live heap grows by {heap.signal.rate(heap.value, heap.per)}, so the program keeps this memory."
    changed = {id(heap): heap.replace(is_echo=True), id(memory): memory.saying(kept)}
    return [changed.get(id(check), check) for check in checks]


def is_heap_seen(recording: Recording) -> bool:
    return _covers(measured(recording, "heap"), recording) and not has_unseen_heap(recording)


def has_unseen_heap(recording: Recording) -> bool:
    unseen, memory = measured(recording, "unseen_heap"), measured(recording, "memory")
    if unseen is None or memory is None:
        return False
    shares = np.interp(memory.position, unseen.position, unseen.values) / np.maximum(memory.values, 1)
    late = shares[len(shares) // 4 :]
    return bool(np.mean(late >= _MATTERS) > _LONGEST_GAP)


def _covers(series: Series | None, recording: Recording, *, to_its_end: bool = False) -> bool:
    if series is None:
        return False
    gaps = np.diff(np.concatenate([recording.position[:1], series.position, recording.position[-1:]]))
    has_ended_early = to_its_end and len(gaps) > 2 and gaps[-1] > 2 * gaps[1:-1][-10:].max()
    return bool(gaps.max() <= _LONGEST_GAP * np.ptp(recording.position)) and not has_ended_early
