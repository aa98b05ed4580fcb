"""Verdicts on heaps that are read from outside: malloc's, Python's and Go's."""

import numpy as np
import pytest

from harness.analyzer.evidence import Circumstances
from harness.analyzer.judge import judge, needs_longer
from harness.model.checks import DEFAULT_RULES, Checks
from harness.model.record import Work
from harness.model.recording import Recording
from harness.text.units import KB, MB
from tests.support.curves import X, teeth

CHECKS = Checks(rules=DEFAULT_RULES)
REQUESTS = 6000


def server(live=0, freed=0, outside=0, copied=0, hidden=0, requests=REQUESTS, seconds=60, **more):
    """Each is a gain in bytes. `hidden` is live, and fits into room that the allocator had."""
    noise = np.random.default_rng(1).normal(0, 3 * KB, len(X))
    allocator = 100 * MB + live + freed + 0 * X
    series = {
        "memory": allocator + 5 * MB + outside + copied,
        "heap": 40 * MB + live + hidden + noise,
        "outside_heap": 5 * MB + outside + 0 * X,
        "allocator": allocator,
        "work": np.floor(X * requests),
    }
    return Recording("server", X * seconds, series | more)


def judged(recording):
    return {check.resource: check for check in judge(recording, CHECKS).checks}


def statuses(recording):
    return {resource: check.status for resource, check in judged(recording).items()}


def test_64_bytes_a_request_fail_inside_room_that_resident_memory_hides():
    checks = judged(server(hidden=64 * REQUESTS * X))
    assert (checks["heap"].status, checks["heap"].rate_per_request) == ("fail", pytest.approx(64, rel=0.05))
    assert checks["memory"].status == "pass" and "resident memory grew by at most" in checks["memory"].message


@pytest.mark.parametrize("leak", [0, 8, 16, 32, 40])
@pytest.mark.parametrize("requests", [300, REQUESTS, 100_000])
def test_a_leak_that_passes_is_within_the_bound(leak, requests):
    memory, heap = judged(server(hidden=leak * requests * X, requests=requests)).values()
    assert heap.status == "fail" or leak <= heap.at_most <= memory.at_most


@pytest.mark.parametrize(("lacks", "status"), [(["work"], "fail"), (["work", "allocator"], "pass")])
def test_without_counted_work_a_small_rise_fails_only_where_no_compiler_may_cause_it(lacks, status):
    recording = server(hidden=200 * KB * X, seconds=75)
    for key in lacks:  # a JVM's or Node's heap is collected, and has no allocator's figure
        del recording.series[key]
    heap = judged(recording)["heap"]
    assert heap.status == status and (status == "fail" or heap.at_most * 75 >= 200 * KB)


def test_a_heap_that_swings_too_much_to_tell_does_not_excuse_a_rise_of_resident_memory():
    """As in a Dask worker, whose few readings fall in and between its tasks."""
    recording = server(live=10 * MB * X)
    heap, places = np.full(len(X), np.nan), np.linspace(0, len(X) - 1, 14).astype(int)
    heap[places] = (recording.series["heap"][places] + 45 * MB * np.isin(range(14), [1, 2, 4, 7, 11])).round()
    recording.series["heap"] = heap
    assert statuses(recording)["memory"] == "fail"


@pytest.mark.parametrize(("uncounted", "status"), [(False, "inconclusive"), (True, "fail")])
def test_few_counted_requests_are_not_little_work_beside_a_client_that_is_not_counted(uncounted, status):
    circumstances = Circumstances(is_live=True, work=Work(done=400, failed=0), has_uncounted_work=uncounted)
    checks = judge(server(live=3 * MB * X, requests=400), CHECKS, circumstances=circumstances).checks
    assert checks[0].status == status


def test_the_bound_follows_the_noise():
    quiet, noisy = (judged(server(hidden=swing * teeth(9)))["memory"].at_most for swing in (0, 3 * MB))
    assert quiet < 130 and noisy > 2 * quiet


def test_a_small_rise_on_little_work_is_no_failure_and_keeps_a_run_going_that_may():
    warming = server(hidden=300 * KB * X, requests=500, seconds=10)
    assert statuses(warming) == {"memory": "pass", "heap": "pass"}
    assert needs_longer(warming, CHECKS, 0.3) and not needs_longer(server(requests=500), CHECKS, 0.3)


def test_garbage_is_noise_while_it_comes_back_and_a_failure_while_it_does_not():
    longer_teeth = 150 * KB * teeth(8) * (X < 0.4) + 700 * KB * np.maximum(X - 0.4, 0)
    assert statuses(server(hidden=longer_teeth))["heap"] == statuses(server(hidden=9 * MB * teeth(5)))["heap"] == "pass"
    assert statuses(server(hidden=9 * MB * X))["heap"] == "fail"


def test_what_the_allocator_keeps_passes_with_its_size():
    memory = judged(server(freed=20 * MB * X))["memory"]
    assert memory.status == "pass" and memory.at_most < 200
    assert "The allocator keeps memory that the program has freed, and resident memory rose by 1" in memory.message


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ({"freed": 200 * MB * X}, "large and does not slow"),
        ({"outside": 1.5 * MB * X}, "Memory grows by"),
        ({"outside": 3 * MB * X, "freed": 30 * MB * teeth(3.3)}, "grows by"),
        ({"outside": 2 * MB * np.floor(X * 5)}, "Memory grows by"),
        ({"copied": 20 * MB * X}, "Memory grows by"),
    ],
    ids=["large retention", "mmap", "mmap under swings", "mmap in steps", "pages copied after a fork"],
)
def test_a_level_heap_excuses_nothing_else(gains, words):
    checks = judged(server(**gains))
    assert (checks["memory"].status, checks["heap"].status) == ("fail", "pass") and words in checks["memory"].message


def test_a_leak_that_both_curves_show_is_told_of_once():
    checks = judged(server(live=9 * MB * X))
    assert checks["heap"].is_echo and "so the program keeps this memory" in checks["memory"].message
    assert not judged(server(live=2 * MB * X, freed=20 * MB * X))["heap"].is_echo


@pytest.mark.parametrize("seen", [X < 0.5, np.arange(len(X)) % 80 == 0], ids=["at first", "seldom"])
def test_a_heap_that_was_hardly_read_leaves_the_verdict_to_resident_memory(seen):
    def hardly(recording):
        read = {key: np.where(seen, recording.series[key], np.nan) for key in ("heap", "outside_heap", "allocator")}
        return Recording("server", recording.position, recording.series | read)

    assert statuses(hardly(server(freed=20 * MB * X))) == {"memory": "fail"}
    (level,) = judged(hardly(server())).values()
    assert level.status == "pass" and "resident memory grew by at most" in level.message


@pytest.mark.parametrize(
    ("collections", "leak", "status"),
    [(4.5, 0, "pass"), (4.5, 30 * MB, "fail"), (1.5, 0, "inconclusive"), (0.5, 30 * MB, "inconclusive")],
)
def test_gos_figure_counts_only_after_a_collection(collections, leak, status):
    counts = np.floor(X * collections)
    go = server(hidden=leak * counts / collections, freed=90 * MB * X, seconds=360, go_collections=counts)
    assert statuses(go) == {"memory": status}


@pytest.mark.parametrize(("goes_on", "status"), [(True, "fail"), (False, "pass")])
def test_a_small_rise_has_to_go_on_in_overtime(goes_on, status):
    requests = 1.5 * REQUESTS
    rising = server(hidden=80 * requests * np.minimum(X, 1 if goes_on else 2 / 3), requests=requests, seconds=90)
    memory, heap = judge(rising, CHECKS, circumstances=Circumstances(overtime_at=60)).checks
    assert (heap.status, heap.decided_by, memory.status) == (status, "small_rise", "pass")
    assert goes_on or 80 <= heap.at_most <= memory.at_most


@pytest.mark.parametrize(("later", "status"), [(0, "fail"), (1, "inconclusive"), (-1, "inconclusive")])
def test_a_rise_on_little_work_fails_if_it_stops_with_the_hang_ups(later, status):
    rising = server(live=3 * MB * (np.minimum(X, 2 / 3) + later * np.maximum(X - 2 / 3, 0)), requests=300, seconds=30)
    rising.series["cpu"] = X * 1e6
    circumstances = Circumstances(is_live=True, overtime_at=20, work=Work(done=300, failed=0))
    assert {check.status for check in judge(rising, CHECKS, circumstances=circumstances).checks} == {status}
