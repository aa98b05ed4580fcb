"""Splitting a plan among machines."""

from statistics import median


def assign(seconds_by_workload: dict[str, float | None], count: int) -> list[list[str]]:
    """`count` lists of names, each in the scenario's order, the same on every machine.

    The longest workload goes first, to the shard with the least work: at most a third above the best split.
    A workload that states no duration counts as the median of those that do.
    """
    typical = median([seconds for seconds in seconds_by_workload.values() if seconds] or [1.0])
    lengths = {name: typical if seconds is None else seconds for name, seconds in seconds_by_workload.items()}
    loads = [0.0] * count
    shard_of = {}
    for name in sorted(lengths, key=lambda name: (-lengths[name], name)):
        shard_of[name] = lightest = loads.index(min(loads))
        loads[lightest] += lengths[name]
    return [[name for name in lengths if shard_of[name] == shard] for shard in range(count)]
