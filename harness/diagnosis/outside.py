"""Says what grew, by comparing a snapshot from the end of warm-up with one from the end of the run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import median
from typing import Literal

from harness.diagnosis.patterns import fold_name, fold_paths
from harness.meter.inventory import STACKS
from harness.model.finding import Finding
from harness.model.members import MemberSnapshot, Snapshot
from harness.model.result import ProcessResult
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.text.names import compile_pattern, count_matches
from harness.text.printing import printable
from harness.text.units import format_size, plural

_MOST_FINDINGS = 5
_SMALLEST_SHARE = 0.05  # of the largest finding
_SMALLEST_BYTES = 100_000
_SOON, _SOON_S = 1.3, 2.0
_FEWEST_FOR_A_TREND = 4
_FEWEST_UNJOINED = 10
_COPIED = "pages copied after a fork"
_UNKNOWN_KIND = "memory"

_Pair = tuple[MemberSnapshot, MemberSnapshot]


class _SharedFinding(Finding):
    segment: str


def findings_from_snapshots(process: ProcessResult, snapshots: Sequence[Snapshot]) -> list[Finding]:
    """For each resource that has a check which did not pass. Those of failed checks that the user wrote come first."""
    doubted = [check for check in process.checks if check.status is not Status.PASS and not check.nothing_to_judge]
    doubted.sort(key=lambda check: (check.status.rank, check.origin == "default"))
    findings: list[Finding] = []
    for resource in dict.fromkeys(check.resource for check in doubted if check.resource in _RESOURCES):
        growth = next((each for each in process.checks if each.resource == resource and each.rule == "growth"), None)
        found = sorted(_segments_once(_compare(resource, snapshots, growth)), key=lambda finding: -finding.amount)
        found = _about_capped_files(found, doubted) if resource == "fds" else found
        floor = max(_SMALLEST_BYTES if resource == "memory" else 1, _SMALLEST_SHARE * found[0].amount if found else 0)
        findings += [finding for finding in found[:_MOST_FINDINGS] if finding.amount >= floor]
    return [each.replace(where=printable(each.where), message=printable(each.message)) for each in findings]


def _about_capped_files(found: list[Finding], checks: list[CheckResult]) -> list[Finding]:
    """Where too many of some files are open, they are the cause, though each may bring pipes and sockets along."""
    capped = [compile_pattern(check.pattern) for check in checks if check.pattern and check.status is Status.FAIL]
    files = [each for each in found if "/" in each.where and any(count_matches([each.where], capped))]
    return files or found


def _compare(resource: str, snapshots: Sequence[Snapshot], growth: CheckResult | None) -> Iterator[Finding]:
    total, compare = _RESOURCES[resource]
    if growth and growth.decided_by == "untested":
        return
    if growth and growth.member and (growth.lives or growth.decided_by == "lives"):
        yield from _in_a_life(compare, snapshots, growth)
        return
    if len(snapshots) < 2:
        return
    # The very last may have caught the program cleaning up.
    end = max(
        snapshots[:-3:-1],
        key=lambda snapshot: sum(map(total, snapshot["members"].values())) + _in_the_kernel(snapshot, resource),
    )
    earlier = [snapshot for snapshot in snapshots if snapshot["time_s"] < end["time_s"]]
    if not earlier:
        return
    start = _in_force(earlier, growth.warmup_end or 0 if growth and growth.decided_by != "exhausted" else 0)
    window = [snapshot for snapshot in snapshots if start["time_s"] <= snapshot["time_s"] <= end["time_s"]]
    is_sustained = resource == "memory" and growth is not None and growth.status is not Status.PASS
    named = growth.member if growth else None  # it may have started late
    for pid in [pid for pid, member in end["members"].items() if pid in start["members"] or member["name"] == named]:
        seen = {each["time_s"]: each["members"][pid] for each in window if pid in each["members"]}
        steady = list(_steady_part(seen)) if is_sustained and len(seen) >= _FEWEST_FOR_A_TREND else []
        is_named = growth is not None and growth.member in (end["members"][pid]["name"], None)
        pair = seen[min(seen)], end["members"][pid]
        # Rare steps have no median slope.
        if steady and (not is_named or max(each.amount for each in steady) >= _SMALLEST_BYTES):
            yield from _naming_unjoined(steady, pair)
        else:
            yield from _naming_unjoined(compare(pair), pair)
    if resource != "mappings":
        yield from _more_processes(resource, total, window, named)
    if resource == "memory":
        yield from _files(start, end)
        yield from _sockets(start, end)


def _naming_unjoined(findings: Iterable[Finding], pair: _Pair) -> Iterator[Finding]:
    """A stack and its guard are two mappings. Where those pile up and threads do not, their threads have ended."""
    ended = (pair[1].get("mappings", 0) - pair[0].get("mappings", 0)) // 2 - sum(_gains(pair, "threads").values())
    for finding in findings:
        if ended >= _FEWEST_UNJOINED and finding.where.startswith(f"{STACKS} of "):
            message = (
                f"Threads have ended that nobody joined, and their stacks stay: {finding.message} "
                "Call pthread_join on each, or pthread_detach."
            )
            finding = finding.replace(classic="unjoined threads", message=message)
        yield finding


def _in_a_life(
    compare: Callable[[_Pair], Iterator[Finding]], snapshots: Sequence[Snapshot], growth: CheckResult
) -> Iterator[Finding]:
    """Snapshots are rare, so any life of that kind that two of them saw will do."""
    kind = str(growth.member).rpartition(" (")[0]
    lives: defaultdict[str, list[MemberSnapshot]] = defaultdict(list)
    for snapshot in snapshots:
        for pid, member in _by_program(snapshot, without=None).get(kind, {}).items():
            if pid not in snapshots[0]["members"] or pid not in snapshots[-1]["members"]:
                lives[pid].append(member)
    if seen_twice := [life for life in lives.values() if len(life) > 1]:
        life = max(seen_twice, key=len)
        yield from compare((life[(len(life) - 1) // 2], life[-1]))
    elif growth.fit:
        gain, where = round(growth.fit.end_value - growth.fit.start_value), str(growth.member)
        message = f"{growth.signal.amount(gain)} more in {where}, which lived too briefly to be looked into."
        yield Finding(resource=growth.resource, kind="member", where=where, amount=gain, message=message, member=where)


def _in_the_kernel(snapshot: Snapshot, resource: str) -> int:
    return sum((snapshot.get("files", {}) | snapshot.get("sockets", {})).values()) if resource == "memory" else 0


def _files(start: Snapshot, end: Snapshot) -> Iterator[Finding]:
    before = start.get("files", {})
    for where, gain in fold_paths(
        {name: size - before.get(name, 0) for name, size in end.get("files", {}).items()}
    ).items():
        message = f"{format_size(gain)} more in {where}, which is kept in memory and not on a disk."
        yield Finding(resource="memory", kind="memory", where=where, amount=gain, message=message)


def _sockets(start: Snapshot, end: Snapshot) -> Iterator[Finding]:
    for where, size in end.get("sockets", {}).items():
        gain = size - start.get("sockets", {}).get(where, 0)
        message = f"{format_size(gain)} more is queued in its {where}. The kernel keeps that until it is read."
        yield Finding(resource="memory", kind="memory", where=where, amount=gain, message=message)


def _segments_once(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Each member that touches a shared page has it in its own map."""
    sharers: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if isinstance(finding, _SharedFinding):
            sharers[finding.segment].append(finding)
        else:
            yield finding
    for segment, (first, *others) in sharers.items():
        amount = max(finding.amount for finding in (first, *others))
        where = f"{segment}, which {len(others) + 1:,} processes map" if others else first.where
        message = f"{format_size(amount)} more in the {where}."
        member = None if others else first.member
        yield Finding(resource="memory", kind="memory", where=where, amount=amount, message=message, member=member)


def _steady_part(seen: dict[float, MemberSnapshot]) -> Iterator[Finding]:
    """By the median slope between snapshots, which neither a passing buffer nor a late start-up moves."""
    slopes: defaultdict[str, list[float]] = defaultdict(list)
    pairs = list(combinations(seen, 2))
    for earlier, later in pairs:
        for key, gain in _memory_gains((seen[earlier], seen[later])).items():
            slopes[key].append(gain / (later - earlier))
    span_s = max(seen) - min(seen)
    gains = {key: round(span_s * median(each + [0] * (len(pairs) - len(each)))) for key, each in slopes.items()}
    return _memory_findings(gains, seen[max(seen)]["name"])


def _in_force(snapshots: Sequence[Snapshot], time_s: float) -> Snapshot:
    """The first from soon after this time. Where there is none, nothing had changed since the one before."""
    soon = [each for each in snapshots if time_s <= each["time_s"] <= _SOON * time_s + _SOON_S]
    return (soon or [each for each in snapshots if each["time_s"] < time_s][-1:] or snapshots)[0]


def _gains(pair: _Pair, part: Literal["kinds", "fds", "threads"]) -> dict[str, float]:
    before, after = (member.get(part) for member in pair)
    if before is None or after is None:
        return {}
    return {key: gain for key in before.keys() | after.keys() if (gain := after.get(key, 0) - before.get(key, 0))}


def _memory(pair: _Pair) -> Iterator[Finding]:
    return _memory_findings(_memory_gains(pair), pair[1]["name"])


def _memory_gains(pair: _Pair) -> dict[str, float]:
    before, after = pair
    gains = _gains(pair, "kinds") or {_UNKNOWN_KIND: after["held"] - before["held"]}
    return gains | {_COPIED: (after["own"] - before["own"]) - (after["held"] - before["held"])}


def _memory_findings(gains: Mapping[str, float], member: str) -> Iterator[Finding]:
    for key, gain in fold_paths(gains).items():
        kind = key
        if key.startswith(("/dev/zero", "[anon_shmem:")):
            kind = "anonymous shared mappings"
        elif "/" in key:
            kind = f"shared segment {key}"
        where = f"{kind} of {member}" if key != _COPIED else f"{kind}, in {member}"
        message = f"{format_size(gain)} more in the {where}."
        finding = Finding(resource="memory", kind="memory", where=where, amount=gain, message=message, member=member)
        yield finding if kind == key else _SharedFinding(**dict(finding), segment=kind)


def _descriptors(pair: _Pair) -> Iterator[Finding]:
    for where, gain in fold_paths(_gains(pair, "fds")).items():
        message = f"{gain:,.0f} more {'of ' * ('/' in where)}{where}, in {pair[1]['name']}."
        yield Finding(
            resource="fds", kind="descriptors", where=where, amount=gain, message=message, member=pair[1]["name"]
        )


def _threads(pair: _Pair) -> Iterator[Finding]:
    gains: defaultdict[str, float] = defaultdict(int)
    names = _gains(pair, "threads")
    shapes = Counter(map(fold_name, names))
    for name, gain in names.items():
        gains[fold_name(name) if shapes[fold_name(name)] > 1 else name] += gain
    for name, gain in gains.items():
        message = f'{plural(int(gain), "more thread")} named "{name}", in {pair[1]["name"]}.'
        yield Finding(
            resource="threads", kind="threads", where=name, amount=gain, message=message, member=pair[1]["name"]
        )


def _mappings(pair: _Pair) -> Iterator[Finding]:
    name, gain = pair[1]["name"], pair[1].get("mappings", 0) - pair[0].get("mappings", 0)
    message = f"{plural(gain, 'more mapping')} in {name}. Look for an mmap, or a thread's stack, that is never freed."
    yield Finding(resource="mappings", kind="member", where=name, amount=gain, message=message, member=name)


def _zombies(pair: _Pair) -> Iterator[Finding]:
    name, gain = pair[1]["name"], pair[1].get("zombies", 0) - pair[0].get("zombies", 0)
    message = f"{plural(gain, 'more zombie')}: children of {name} that have ended, and that it has not waited for."
    yield Finding(resource="processes", kind="member", where=name, amount=gain, message=message, member=name)


def _more_processes(
    resource: str, total: Callable[[MemberSnapshot], int], window: Sequence[Snapshot], explained: str | None
) -> Iterator[Finding]:
    """Workers that replace others are no growth, even if a snapshot caught both. Workers that pile up are."""
    start, half = window[0], len(window) // 2
    programs = [_by_program(snapshot, without=explained) for snapshot in window]
    for program, seen in programs[-1].items():
        counts = [len(each.get(program, ())) for each in programs]
        if (more := counts[-1] - counts[0]) > 0 and min(counts[half:][-2:]) > max(counts[:half][:2]):
            newcomers = [member for pid, member in seen.items() if pid not in start["members"]]
            amount = round(more * sum(map(total, newcomers)) / len(newcomers))
            where = f"{plural(more, 'more process', 'more processes')} named {program}"
            if resource == "processes":
                yield Finding(resource=resource, kind="member", where=where, amount=more, message=f"{where}.")
                continue
            held = format_size(amount) if resource == "memory" else plural(amount, _NOUNS[resource])
            yield Finding(
                resource=resource, kind="member", where=where, amount=amount, message=f"{where}, with {held}."
            )


def _by_program(snapshot: Snapshot, without: str | None) -> Mapping[str, dict[str, MemberSnapshot]]:
    programs: dict[str, dict[str, MemberSnapshot]] = {}
    for pid, member in snapshot["members"].items():
        if member["name"] != without:
            programs.setdefault(member["name"].rpartition(" (")[0], {})[pid] = member
    return programs


_NOUNS = {"fds": "descriptor", "threads": "thread"}
_RESOURCES: dict[str, tuple[Callable[[MemberSnapshot], int], Callable[[_Pair], Iterator[Finding]]]] = {
    "memory": (lambda member: member["own"], _memory),
    "fds": (lambda member: sum(member.get("fds", {}).values()), _descriptors),
    "threads": (lambda member: sum(member.get("threads", {}).values()), _threads),
    "processes": (lambda member: 1 + member.get("zombies", 0), _zombies),
    "mappings": (lambda member: member.get("mappings", 0), _mappings),
}
