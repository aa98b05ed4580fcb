"""What must hold of the growth rule on any curve, and its record on real ones."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.growth_curves import SHAPES, generate
from harness.analyzer.judge import judge
from harness.model.checks import DEFAULT_RULES, Checks
from harness.model.recording import Recording
from harness.store.samples import read_samples
from tests.support.curves import check, recording

RECORDINGS = Path(__file__).parents[2] / "benchmarks" / "recordings"
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def curves(leaky):
    def build(shape, seed):
        resource, values = generate(shape, seed)
        return recording(values, resource)

    return st.builds(build, st.sampled_from([shape for shape in SHAPES if SHAPES[shape] in leaky]), st.integers(0, 999))


def with_leak(recorded, rate):
    return replace(recorded, series={key: values + rate * recorded.position for key, values in recorded.series.items()})


@seeded
@given(curves({False, True}), st.sampled_from([-50, 1e3, 1.8e9]), st.sampled_from([0.125, 1, 64]))
def test_shifting_or_stretching_time_changes_no_verdict(recorded, shift, stretch):
    before, after = check(recorded), check(replace(recorded, position=recorded.position * stretch + shift))
    assert after.status == before.status
    assert after.value * stretch == pytest.approx(before.value, rel=1e-4, abs=1e-6)


@seeded
@given(curves({True}), st.floats(0.01, 100))
def test_a_steeper_leak_never_turns_a_failure_into_a_pass(recorded, factor):
    before = check(recorded)
    assume(before.status == "fail")
    assert check(with_leak(recorded, factor * before.value)).status != "pass"


@seeded
@given(curves({False}))
def test_twice_the_detectable_rate_fails_and_a_third_does_not(recorded):
    before = check(recorded)
    assume(before.status == "pass")
    assert check(with_leak(recorded, 2 * before.detectable)).status == "fail"
    assert check(with_leak(recorded, before.detectable / 3)).status != "fail"


@settings(seeded, max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from([0, 0.1, 1, 500]), st.floats(0, 1e12), st.integers(0, 2)), max_size=60),
    st.booleans(),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_samples_get_a_verdict_with_finite_figures(rows, has_rounds, restarts):
    gaps, values, turns = np.array(rows, dtype=float).reshape(-1, 3).T
    rounds = 1 + np.cumsum(turns) if has_rounds else None
    recorded = Recording("any", np.cumsum(gaps), {"memory": values}, rounds=rounds, restarts_each_round=restarts)
    results = judge(recorded, Checks(rules=DEFAULT_RULES), machine_memory_bytes=10**9).checks
    assert len(results) == bool(rows)
    for result in results:
        assert np.isfinite([result.value or 0, result.detectable or 0, *(result.interval or ())]).all()
        assert result.status != "pass" or result.detectable > 0


def verdicts(folder, rows=slice(None)):
    """For the leaks, and for the healthy."""
    found = {"leak": [], "healthy": []}
    for label in csv.DictReader((RECORDINGS / folder / "labels.csv").read_text().splitlines()):
        if label["decidable"] == "yes":
            whole = read_samples(RECORDINGS / folder / label["file"], label["file"])
            series = {key: values[rows] for key, values in whole.series.items() if label["resource"] in (key, "any")}
            results = judge(replace(whole, position=whole.position[rows], series=series), Checks(rules=DEFAULT_RULES))
            found[label["label"]].append(min((each.status for each in results.checks), key=lambda each: each.rank))
    return found["leak"], found["healthy"]


@pytest.mark.parametrize("folder", ["development", "families"])
def test_real_leaks_are_caught_with_one_false_alarm_at_most(folder):
    leaks, healthy = verdicts(folder)
    assert leaks.count("fail") >= 0.9 * len(leaks) > 30
    assert healthy.count("fail") <= 1
    assert healthy.count("pass") >= 0.85 * len(healthy)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 2), slice(None, None, 5), slice(20, None), slice(180)])
def test_released_leaks_fail_and_their_fixes_do_not_however_they_are_cropped_or_thinned(rows):
    leaks, fixed = verdicts("packages", rows)
    assert leaks == ["fail"] * 6
    assert "fail" not in fixed
