"""The order of holders, from censuses whose truth is known."""

import pytest

from harness.profilers.holders import PathRow, find_holders


def ranked(**entries):
    """Each holder has so many entries of 1 KB in the censuses."""
    censuses = []
    for counts in zip(*entries.values(), strict=True):
        rows = []
        for name, count in zip(entries, counts, strict=True):
            rows.append(PathRow(-1, name, "dict", 1, 100, count))
            rows.append(PathRow(len(rows) - 1, "[*]", "Item", count, 1000 * count))
        censuses.append(rows)
    return [holder.path for holder in find_holders(censuses)]


@pytest.mark.parametrize(
    ("cache", "leak"), [([1200, 4200, 5000], [100, 400, 700]), ([0, 2000, 3500, 4500, 5000], [0, 300, 600, 900, 1200])]
)
def test_a_cache_that_is_nearly_full_comes_after_a_smaller_leak(cache, leak):
    assert ranked(cache=cache, leak=leak) == ["leak", "cache"]


def test_the_larger_leak_stays_first_when_the_whole_program_slows():
    assert ranked(small=[0, 300, 400], large=[0, 3000, 4000]) == ["large", "small"]


def test_a_leak_that_slows_a_little_stays_before_a_far_smaller_one():
    assert ranked(small=[0, 300, 600], large=[0, 3000, 5000]) == ["large", "small"]
