"""What is made of a profile: which stacks count, whose they are, and what becomes of the findings from outside."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness.analyzer.growth.sentences import MAY_BE_A_CACHE
from harness.diagnosis.explain import explain
from harness.diagnosis.memory_findings import Observations
from harness.diagnosis.pace import Pace, pace_of
from harness.diagnosis.schedule import schedule
from harness.model.finding import Finding
from harness.model.recording import Recording
from harness.model.result import ProcessResult
from harness.model.verdict import CheckResult, Stats
from harness.profilers.heap_trees import Call, read_heap_trees
from harness.profilers.profile import (
    Allocator,
    Bound,
    Capture,
    Extension,
    Frame,
    Holder,
    Interpreter,
    Keeping,
    Profile,
    Readings,
    Stack,
)

MB = 1e6
TIMES = np.linspace(0, 20, 64)
RAMP = TIMES / 20
PYTHON = Interpreter(Path("/env/bin/python"), "3.11.7", Path("/python/lib/python3.11"), Path("/project"))
OUTSIDE = Finding(resource="memory", kind="memory", where="heap of python (7)", amount=9 * MB, message="9 MB more.")


def user(function):
    return Frame(function, "/project/main.py", 1, None)


def library(name):
    return Frame("call", f"/env/site-packages/{name}/core.py", 2, None)


def extension(name):
    return Frame("make(int)", "", 0, f"/env/site-packages/{name}/_c.so")


def explained(stacks, grew, *, live=None, saw_the_end=False, holders=None, extensions=(), pace=None, checks=()):
    """`stacks` maps frames, or the name of a function of the user's, to curves."""
    memory = Readings(TIMES, 100 * MB + grew * RAMP)
    profile = Profile(
        TIMES,
        [Stack((user(key),) if isinstance(key, str) else key, held) for key, held in stacks.items()],
        saw_the_end,
        live=Readings(TIMES, 50 * MB + (grew if live is None else live) * RAMP),
        resident=memory,
        interpreter=PYTHON,
    )
    process = ProcessResult(name="server", role="server", findings=[OUTSIDE], checks=list(checks))
    captures = {"memray": Capture([profile]), "census": Capture(holders=holders, extensions=extensions)}
    seen = Observations(captures, frozenset({"memory"}), memory, (0, 20), pace or Pace(), Path("/project"))
    return explain(process, seen)


def places(explanation):
    return [finding.where.removeprefix("main.py:1 in ") for finding in explanation.findings]


@pytest.mark.parametrize(
    "innocent",
    [
        pytest.param(30 * MB * np.minimum(3 * RAMP, 1), id="a cache that fills"),
        pytest.param(30 * MB * RAMP, id="a full cache that replaces its older entries slowly"),
        pytest.param(30 * MB * (RAMP > 0.7), id="one late step"),
        pytest.param(30 * MB * (np.arange(64) % 5), id="buffers that come and go"),
    ],
)
def test_a_small_leak_is_the_only_finding_beside(innocent):
    explanation = explained({"innocent": innocent, "leak": MB * RAMP}, grew=MB)
    assert places(explanation) == ["leak"]
    assert explanation.findings[0].amount == pytest.approx(MB, rel=0.1)
    assert "innocent" not in explanation.folded


def test_two_leaks_are_ranked_and_their_share_is_told():
    explanation = explained({"small": MB * RAMP, "large": 5 * MB * RAMP}, grew=10 * MB)
    assert places(explanation) == ["large", "small"]
    assert explanation.diagnosis.explained == pytest.approx(0.6, abs=0.05)
    assert explanation.diagnosis.outside == [OUTSIDE]


def test_a_leak_that_is_freed_before_the_profile_ends_is_found():
    assert places(explained({"leak": MB * RAMP * (RAMP < 0.8)}, grew=MB, saw_the_end=True)) == ["leak"]


def test_a_flat_heap_in_rising_memory_is_the_allocators_doing():
    explanation = explained({"pins": 0.3 * MB * RAMP}, grew=20 * MB, live=0.3 * MB)
    assert places(explanation) == ["the allocator", "pins"]


def test_what_was_seen_from_outside_stays_when_no_stack_grew():
    explanation = explained({"noise": 5_000 * RAMP}, grew=0)
    assert explanation.findings == [OUTSIDE]
    assert "Ruled out: every line (none kept rising)" in explanation.diagnosis.message


def test_a_library_that_keeps_the_users_objects_is_among_the_first_three():
    stacks = dict.fromkeys("abcd", 10 * MB * RAMP) | {(library("registry"), user("a")): 30_000 * RAMP}
    assert [finding.owner for finding in explained(stacks, grew=40 * MB).findings] == ["app", "app", "registry"]


def test_an_extension_whose_callback_allocates_comes_after_the_callback():
    findings = explained({(user("hook"), extension("encoder"), user("main")): MB * RAMP}, grew=MB).findings
    assert [finding.owner for finding in findings] == ["app", "encoder"]
    assert "allocated by the callbacks of encoder" in findings[1].message


@pytest.mark.parametrize(
    ("frames", "owner", "where"),
    [
        (
            (Frame("put", "/python/lib/python3.11/queue.py", 9, None), library("jobs"), user("main")),
            "jobs",
            "jobs/core.py:2 in call",
        ),
        ((Frame("__init__", "<string>", 3, None), library("jobs")), "jobs", "jobs/core.py:2 in call"),
        (
            (Frame("PyList_New", "", 0, "/python/lib/libpython3.11.so.1.0"), extension("fast"), user("main")),
            "fast",
            "main.py:1 in main, inside fast/_c.so",
        ),
        ((extension("numpy"), library("numpy"), library("tables"), user("main")), "tables", "tables/core.py:2 in call"),
        ((extension("numpy"), library("numpy"), user("main")), "numpy", "main.py:1 in main"),
        ((extension("fast"),), "fast", "fast/_c.so in make"),
        ((Frame("put", "/python/lib/python3.11/queue.py", 9, None),), "Python 3.11.7", "queue.py:9 in put"),
    ],
)
def test_the_owner_is_the_nearest_code_that_is_not_the_platforms(frames, owner, where):
    finding = explained({frames: MB * RAMP}, grew=MB).findings[0]
    assert (finding.owner, finding.where) == (owner, where)


def test_a_soak_of_a_day_is_diagnosed_within_half_an_hour():
    times = np.linspace(0, 86_400, 1000)
    stats = Stats(count=1000, min=0, mean=1, max=2, warmup_end=20_000)
    process = ProcessResult(name="server", role="server", stats={"memory": stats})
    timing = schedule(process, Recording("server", times, {"memory": times}), rounds=None)
    assert 0 < timing.warmup_s < timing.warmup_s + timing.window_s <= 1800


@pytest.mark.parametrize(("warmup_end", "waited_for"), [(24.5, 3), (59.5, 6), (95, 6)])
def test_a_second_run_waits_for_the_rounds_that_warm_up_took_and_leaves_some(warmup_end, waited_for):
    times = np.arange(101.0)
    stats = Stats(count=101, min=0, mean=1, max=2, warmup_end=warmup_end)
    process = ProcessResult(name="server", role="server", stats={"memory": stats})
    recording = Recording("server", times, {"memory": times}, rounds=np.minimum(times // 10 + 1, 10))
    assert schedule(process, recording, rounds=10).warmup_rounds == waited_for


def test_massifs_trees_become_stacks_and_one_that_was_cut_short_is_left_out(tmp_path):
    tree = (
        "n2: 130 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n"
        " n1: 100 0x1: Box<int>::grow(unsigned long) (in /lib/libbox.so)\n"
        "  n0: 90 0x2: main (/src/a.c:7)\n"
        " n0: 30 in 2 places, all below massif's threshold (0.01%)\n"
    )
    path = tmp_path / "massif.out"
    path.write_text(f"time=5\nheap_tree=detailed\n{tree}time=6\nheap_tree=empty\ntime=9\n{tree[:-20]}")
    grow, main = Call("Box<int>::grow(unsigned long)", "", 0, "/lib/libbox.so"), Call("main", "/src/a.c", 7, "")
    assert list(read_heap_trees(path)) == [(5, {(grow, main): 90, (grow,): 10, (): 30})]


@pytest.mark.parametrize(("held", "kinds"), [(4 * MB, ["holder", "stack"]), (0.1 * MB, ["stack", "holder"])])
def test_a_holder_comes_first_unless_it_explains_little(held, kinds):
    holder = Holder("main.TIMINGS", "list", held, 1000, interpreter=PYTHON)
    findings = explained({(extension("fast"), user("main")): 5 * MB * RAMP}, grew=5 * MB, holders=[holder]).findings
    assert [finding.kind for finding in findings] == kinds


@pytest.mark.parametrize(("holders", "owner"), [([], "codec"), (None, "app")], ids=["no holder", "no census"])
def test_what_nothing_in_python_refers_to_is_kept_by_the_extension_that_it_is_given_to(tmp_path, holders, owner):
    source = tmp_path / "main.py"
    source.write_text("import numpy, codec\ndef step():\n    record = numpy.ones(9)\n    codec.dumps(record)\n")
    loaded = [Extension(f"{name}._c", f"/env/site-packages/{name}/_c.so") for name in ("numpy", "codec", "unused")]
    stacks = {(Frame("step", str(source), 3, None),): MB * RAMP}
    assert explained(stacks, grew=MB, holders=holders, extensions=loaded).findings[0].owner == owner


def test_the_flame_graph_folds_the_framework():
    frames = (user("handler"), *map(library, ["fastapi", "fastapi", "starlette", "uvicorn"]))
    stack = explained({frames: MB * RAMP}, grew=MB).folded.rpartition(" ")[0]
    assert stack == "uvicorn, starlette, fastapi (folded);main.py:1 in handler"


def by_request(rate):
    """A thousand requests are served while it is profiled."""
    return Pace("memory", rate, "request", slowdown=10, done=[(0, 0), (20, 1000)])


def failed(resource, **more):
    return CheckResult(resource=resource, rule="growth", status="fail", message=f"It grows. {MAY_BE_A_CACHE}", **more)


def test_a_leak_that_did_not_come_back_has_no_cause_and_both_rates():
    cycles = Holder("<garbage>", "", 20_000, 40, keeping=Keeping.CYCLE, classic="cycles")
    told = explained({"noise": 30_000 * RAMP}, grew=30_000, holders=[cycles], pace=by_request(11_000))
    assert (told.findings, told.folded) == ([OUTSIDE], "")
    assert "the leak did not come back" in told.diagnosis.message
    assert "30 B a request, against 11 KB a request in the run that was judged" in told.diagnosis.message


@pytest.mark.parametrize("share", [0.001, 0.09, 0.2])
def test_what_explains_little_is_ruled_out_and_is_no_finding(share):
    size, checks = share * 138 * MB, [failed("memory")]
    holder = Holder("sys.path_importer_cache", "dict", size, 300)
    told = explained({"small": size * RAMP}, 138 * MB, holders=[holder], pace=by_request(138_000), checks=checks)
    assert (told.findings, told.checks) == ([OUTSIDE], checks)
    assert told.diagnosis.message.startswith("We could not tell why.")
    assert "Ruled out: every holder (the largest gained" in told.diagnosis.message


@pytest.mark.parametrize(("of_the_line", "beside"), [(0.09, None), (0.9, "main.py:1 in insert")])
def test_a_line_stands_beside_a_holder_only_if_they_must_share_memory(of_the_line, beside):
    holder = Holder("main.ROWS", "dict", 9 * MB, 1000, interpreter=PYTHON)
    first = explained({"insert": of_the_line * 10 * MB * RAMP}, grew=10 * MB, holders=[holder]).findings[0]
    assert (first.where, first.allocated_at) == ("main.ROWS", beside)


def test_a_larger_leak_on_another_line_comes_before_a_holder():
    holder = Holder("main.ROWS", "dict", 3 * MB, 1000, allocated=((user("add")._replace(line=9),),), interpreter=PYTHON)
    told = explained({(extension("fast"), user("main")): 7 * MB * RAMP}, grew=10 * MB, holders=[holder])
    assert [(each.kind, each.allocated_at) for each in told.findings] == [
        ("stack", None),
        ("holder", "main.py:9 in add"),
    ]


@pytest.mark.parametrize("kept_pace", [0, 1], ids=["freed meanwhile", "rising by chance"])
def test_garbage_that_comes_and_goes_is_not_blamed_for_a_leak_beside_it(kept_pace):
    garbage = Holder("<garbage>", "", 3 * MB, 0, keeping=Keeping.CYCLE, classic="cycles", kept_pace=kept_pace)
    holders = [garbage, Holder("main.KEPT", "list", MB, 1000)]
    assert explained({"leak": MB * RAMP}, grew=MB, holders=holders).findings[0].where == "main.KEPT"


def test_garbage_that_rose_all_through_a_short_look_comes_after_a_holder_that_explains_the_growth():
    garbage = Holder("<garbage>", "", 800_000, 0, keeping=Keeping.CYCLE, classic="cycles")
    stacks, holders = {"leak": 750_000 * RAMP, "cache": MB * RAMP}, [garbage, Holder("main.KEPT", "list", 500_000, 10)]
    assert explained(stacks, 60 * MB, holders=holders, pace=by_request(920)).findings[0].where == "main.KEPT"


def test_the_share_that_is_explained_counts_neither_passing_garbage_nor_the_profilers_own_growth():
    garbage = Holder("<garbage>", "", 30 * MB, 0, keeping=Keeping.CYCLE, classic="cycles", kept_pace=0)
    told = explained({"add": 2 * MB * RAMP}, 100 * MB, live=2 * MB, holders=[garbage], pace=by_request(4000))
    assert re.search(r"the stacks explain [45]\d% of the 4 MB that it gains without a", told.diagnosis.message)


def test_the_allocator_is_not_blamed_where_the_verdict_says_that_the_live_heap_grows():
    checks = [failed("memory"), failed("heap", is_echo=True)]
    told = explained({"pins": 0.5 * MB * RAMP}, grew=20 * MB, live=0.5 * MB, checks=checks)
    assert told.findings == [OUTSIDE] and "the allocator (the live heap grows)" in told.diagnosis.message


@pytest.mark.parametrize(("live", "kept"), [(1.6 * MB, []), (0, [Holder("tune.RESULTS", "list", 1.6 * MB, 300)])])
def test_the_allocator_is_not_blamed_where_live_bytes_grew_though_their_check_passed(live, kept):
    told = explained({}, grew=20 * MB, holders=kept, pace=Pace(retention=(20 * MB, live)))
    assert told.findings == [OUTSIDE] and told.diagnosis.found_no_cause
    assert "the allocator (the live heap grows)" in told.diagnosis.message


def test_what_explains_only_the_live_heap_is_the_cause_of_that_alone():
    pace, holder = Pace("memory", MB, heap_rate=20_000, slowdown=10), Holder("main.SEEN", "list", 400_000, 2000)
    told = explained({}, grew=20 * MB, holders=[holder], pace=pace, checks=[failed("memory"), failed("heap")])
    assert [(each.resource, each.where) for each in told.findings] == [("memory", OUTSIDE.where), ("heap", "main.SEEN")]
    assert (told.diagnosis.resource, told.diagnosis.found_no_cause) == ("memory", True)


@pytest.mark.parametrize(("outside", "rate"), [(0, 0), (20 * MB, MB)])
def test_a_collected_heap_has_to_explain_resident_memory_only_where_that_grew_outside_it(outside, rate):
    recording = Recording("server", 20 * RAMP, {"memory": 20 * MB * RAMP, "heap": RAMP, "outside_heap": outside * RAMP})
    process = ProcessResult(name="server", role="server", checks=[failed("memory", rate_per_second=MB)])
    assert pace_of(process, recording, 0, is_collected=True).rate == rate


def test_none_of_many_small_lines_in_a_collected_heap_is_the_cause():
    stacks = [Stack((user(name),), MB * RAMP) for name in "abcdef"]
    live = Readings(TIMES, 6 * MB * RAMP)
    captures = {"V8": Capture([Profile(TIMES, stacks, False, live=live, allocator=Allocator.COLLECTOR)])}
    seen = Observations(captures, frozenset({"memory"}), live, (0, 20), Pace(), Path("/project"))
    assert explain(ProcessResult(name="server", role="server", findings=[OUTSIDE]), seen).findings == [OUTSIDE]


def test_the_allocator_is_not_blamed_for_what_only_the_profiler_made_it_keep():
    told = explained({}, grew=20 * MB, live=0, pace=Pace(retention=(0, 0)))
    assert told.findings == [OUTSIDE]


@pytest.mark.parametrize("bound", [None, Bound(4000, 100_000, 500)])
def test_a_holder_tells_whether_it_is_a_cache_and_the_check_still_fails(bound):
    holder = Holder("main.PAGES", "dict", MB, 500, bound=bound)
    told = explained({}, grew=MB, holders=[holder], pace=by_request(1000), checks=[failed("memory")])
    assert [(check.status, check.message) for check in told.checks] == [("fail", "It grows.")]
    full = "was 4.0% full. When full it takes about 200 MB, and filling it takes about 200,000 requests."
    assert (full in told.findings[0].message, told.findings[0].bound) == ((True, 100_000) if bound else (False, None))


@pytest.mark.parametrize(("start_up_s", "within_s"), [(0, 35), (100, 135)])
def test_a_plain_leak_is_profiled_as_soon_as_it_grows_as_it_did_later(start_up_s, within_s):
    times = np.arange(3600.0)
    stats = Stats(count=3600, min=0, mean=1, max=2, warmup_end=500)
    process = ProcessResult(name="server", role="server", stats={"memory": stats})
    memory = 50_000 * times + MB * np.minimum(times, start_up_s)
    timing = schedule(process, Recording("server", times, {"memory": memory}), rounds=None)
    assert start_up_s <= timing.warmup_s < timing.warmup_s + timing.window_s <= within_s
