from hypothesis import given, settings
from hypothesis import strategies as st

from harness.shards.split import assign

plans = st.dictionaries(st.text("abc", min_size=1, max_size=4), st.floats(0, 1e5) | st.none(), max_size=30)


def test_a_long_workload_gets_a_shard_to_itself():
    assert assign({"a": 10, "b": 10, "long": 30, "c": 10}, 2) == [["long"], ["a", "b", "c"]]


def test_workloads_without_a_duration_are_spread_evenly():
    assert [len(shard) for shard in assign(dict.fromkeys(map(str, range(200))), 8)] == [25] * 8


def test_more_shards_than_workloads_leaves_some_empty():
    assert assign({"a": 1}, 3) == [["a"], [], []]


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(plans, st.integers(1, 9))
def test_each_workload_is_in_one_shard_whatever_the_order(plan, count):
    shards = assign(plan, count)
    assert sorted(name for shard in shards for name in shard) == sorted(plan)
    assert [shard[::-1] for shard in assign(dict(reversed(plan.items())), count)] == shards


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.integers(1, 10_000), min_size=1, max_size=40), st.integers(1, 9))
def test_shards_differ_by_no_more_than_one_workload(lengths, count):
    plan = {str(index): seconds for index, seconds in enumerate(lengths)}
    loads = [sum(plan[name] for name in shard) for shard in assign(plan, count)]
    assert max(loads) - min(loads) <= max(lengths)
