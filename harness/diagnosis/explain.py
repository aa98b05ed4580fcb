"""From the profiles of one server or client to its findings, in words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.diagnosis.owners import USER, Blame, Owners, Site, source_line
from harness.diagnosis.ranking import Ranking, Suspect, late_rise, rank
from harness.model.finding import Diagnosis, Finding
from harness.model.result import ProcessResult
from harness.model.status import Status
from harness.model.units import format_duration, format_size
from harness.profilers.profile import Curve, Profile

_MOST_FINDINGS = 5
_MOST_OF_THE_FIRST_OWNER = 2
_SMALLEST_OF_AN_OWNER = 8_000
_SMALLEST_BYTES, _SMALLEST_SHARE = 20_000, 0.01
_PLAIN_RISE_BYTES = 1e6
_FLAT_SHARE = 0.25  # of the rise in memory
_LITTLE_SHARE = 0.1  # stacks that explain less do not displace what was seen from outside
_LONGEST_LINE = 300
_SETTINGS = (
    "Try MALLOC_ARENA_MAX=2, MALLOC_TRIM_THRESHOLD_=131072 and MALLOC_MMAP_THRESHOLD_=131072, "
    "or preload jemalloc or mimalloc"
)


@dataclass(frozen=True)
class Evidence:
    profiler: str
    profiles: Sequence[Profile]
    memory: Curve  # of the whole tree, in the profiled run
    rate: float  # bytes a second, in the run that was judged
    home: Path


@dataclass(frozen=True)
class Explanation:
    findings: list[Finding]  # all of the process's, for every resource
    diagnosis: Diagnosis
    folded: str


def explain(process: ProcessResult, evidence: Evidence, clean: Callable[[str], str]) -> Explanation:
    """`clean` makes text from the workload fit for a report."""
    owners = {
        interpreter: Owners(evidence.home, interpreter) for interpreter in {p.interpreter for p in evidence.profiles}
    }
    rankings = [(rank(profile, owners[profile.interpreter]), profile) for profile in evidence.profiles]
    began, ended = min(each.began for each, _ in rankings), max(each.ended for each, _ in rankings)
    # A small leak may fit into what the process had freed before, and then only the heap's own count shows it.
    grew = max(late_rise(evidence.memory, began, ended) or 0, sum(each.heap_rise for each, _ in rankings))
    outside = [finding for finding in process.findings if finding.resource == "memory"]
    suspects = [(each, owners[profile.interpreter]) for ranking, profile in rankings for each in ranking.suspects]

    findings = _stack_findings([each for each, _ in suspects], _rising, grew, clean)
    allocator = _allocator_finding(process, evidence, [each for each, _ in rankings], grew, ended - began)
    size_of = _rising
    if not findings and not allocator and _filled(evidence.memory, began, ended):
        size_of = _held
        findings = _stack_findings([each for each, _ in suspects], _held, _PLAIN_RISE_BYTES / _SMALLEST_SHARE, clean)
    in_stacks = sum(size_of(each) for each, _ in suspects) if findings else 0
    explained = min(in_stacks / grew, 1) if grew > _SMALLEST_BYTES else 1.0 if findings else None

    message = _summary(evidence.profiler, ended - began, grew, in_stacks, explained)
    if allocator or (findings and (explained or 0) >= _LITTLE_SHARE):
        message += f" From outside, in the run that was judged: {outside[0].message}" if outside else ""
    else:
        findings += outside
    findings = sorted([*filter(None, [allocator]), *findings], key=lambda finding: -finding.amount)
    return Explanation(
        _in_place_of_memory(process.findings, findings),
        Diagnosis(profiler=evidence.profiler, message=message, explained=explained, outside=outside),
        _folded(suspects, size_of, clean) if in_stacks else "",
    )


def _rising(suspect: Suspect) -> float:
    return suspect.rising


def _held(suspect: Suspect) -> float:
    return suspect.held


def _filled(memory: Curve, began: float, ended: float) -> bool:
    """Whether memory rose at all, if not steadily. Its first reading may be from before the profiler was loaded."""
    values = memory.values[(memory.times >= began) & (memory.times <= ended)][1:]
    return bool(len(values) and values.max() - values[0] > 2 * _PLAIN_RISE_BYTES)


def _stack_findings(
    suspects: Sequence[Suspect], size_of: Callable[[Suspect], float], grew: float, clean: Callable[[str], str]
) -> list[Finding]:
    """A library can keep what others allocate, so each owner's largest site is shown even when it is small."""
    sites = _by_site((suspect.blame, size_of(suspect)) for suspect in suspects)
    if not sites or sites[0][1] < max(_SMALLEST_BYTES, _SMALLEST_SHARE * grew):
        return []
    largest, state = (
        sites[0][1],
        "still held and rising" if size_of is _rising else "still held, but not rising steadily",
    )
    findings, shown = [], Counter[str]()
    for blame, amount in sites:
        floor = max(_SMALLEST_BYTES, _SMALLEST_SHARE * largest)
        if amount >= (floor if shown[blame.site.owner] or size_of is _held else _SMALLEST_OF_AN_OWNER):
            shown[blame.site.owner] += 1
            findings.append(_stack_finding(blame, amount, "", state, clean))
    callers = ((each.blame.called_back_by, size_of(each)) for each in suspects if each.blame.called_back_by)
    for blame, amount in _by_site(callers)[:1]:
        if amount >= _LITTLE_SHARE * largest and not shown[blame.site.owner]:
            findings.append(_stack_finding(blame, min(amount, largest), "the callbacks of ", state, clean))
    findings.sort(key=lambda finding: -finding.amount)
    # So that the first three name a second suspect, if there is one.
    other = next((index for index, each in enumerate(findings) if each.owner != findings[0].owner), 0)
    del findings[_MOST_OF_THE_FIRST_OWNER:other]
    return findings[:_MOST_FINDINGS]


def _by_site(amounts: Iterable[tuple[Blame, float]]) -> list[tuple[Blame, float]]:
    """The largest first."""
    groups: defaultdict[Site, list[tuple[Blame, float]]] = defaultdict(list)
    for blame, amount in sorted(amounts, key=lambda entry: -entry[1]):
        groups[blame.site].append((blame, amount))
    totals = ((group[0][0], sum(amount for _, amount in group)) for group in groups.values())
    return sorted(totals, key=lambda entry: -entry[1])


def _stack_finding(blame: Blame, amount: float, through: str, state: str, clean: Callable[[str], str]) -> Finding:
    site = blame.site
    owner = "your code" if site.owner == USER else site.owner
    message = f"{format_size(amount)} allocated by {through}{owner} at {site.where}"
    if site.called_from and not site.where.startswith(site.called_from):
        message += f", called from {site.called_from}"
    message += f", {state}."
    if blame.native_frame and blame.native_frame != site.where:
        message += f" Native frame: {blame.native_frame}."
    line = source_line(*blame.source) if blame.source else None
    return Finding(
        resource="memory",
        where=clean(site.where),
        owner=clean(site.owner),
        amount=round(amount),
        message=clean(message),
        source_line=line and clean(line)[:_LONGEST_LINE],
        native_frame=blame.native_frame and clean(blame.native_frame),
        called_from=site.called_from and clean(site.called_from),
    )


def _allocator_finding(
    process: ProcessResult, evidence: Evidence, rankings: Sequence[Ranking], grew: float, span_s: float
) -> Finding | None:
    if any(check.resource == "threads" and check.status is Status.FAIL for check in process.checks):
        return None  # their stacks are outside the heap
    live, expected = sum(each.live_rise for each in rankings), evidence.rate * span_s
    if evidence.profiler == "memray":
        rose = min(sum(each.resident_rise or 0 for each in rankings), grew)
    elif any(finding.where.startswith("heap of ") for finding in process.findings[:1]):
        # Valgrind brings its own allocator, so the program's is known only from the run that was judged.
        rose = expected if live < expected / 100 else grew
    else:
        return None
    if rose < max(_PLAIN_RISE_BYTES, expected / 20) or live > _FLAT_SHARE * rose:
        return None
    message = (
        f"The allocator is keeping or fragmenting memory: {format_size(rose)} more was resident, "
        f"while the live heap grew by only {format_size(live)}. {_SETTINGS}"
        f"{'; for small Python objects, also PYTHONMALLOC=malloc' * (evidence.profiler == 'memray')}. "
        "A large block that is written to bit by bit looks the same."
    )
    return Finding(
        resource="memory", kind="allocator", where="the allocator", amount=round(rose - live), message=message
    )


def _summary(profiler: str, span_s: float, grew: float, in_stacks: float, explained: float | None) -> str:
    opening = f"In {format_duration(span_s)} under {profiler}"
    if not in_stacks and grew < _PLAIN_RISE_BYTES:
        hint = " Garbage is collected there, so reference cycles may be the cause." * (profiler == "memray")
        return f"{opening}, neither memory nor any stack kept rising after warm-up.{hint}"
    if not in_stacks:
        return f"{opening}, memory grew by {format_size(grew)}, but no stack kept rising: they explain 0% of it."
    if in_stacks > 2 * grew > 2 * _SMALLEST_BYTES:
        hint = "They count all that was allocated, also pages that were never touched."
        return f"{opening}, memory grew by {format_size(grew)}, and the stacks explain 100% of that. {hint}"
    if grew <= _SMALLEST_BYTES:
        return f"{opening}, the stacks gained {format_size(in_stacks)}, which explains all growth that was left."
    return f"{opening}, memory grew by {format_size(grew)}, and the stacks explain {explained:.0%} of that."


def _in_place_of_memory(findings: Sequence[Finding], memory: list[Finding]) -> list[Finding]:
    """The order of the resources stays."""
    others = [finding for finding in findings if finding.resource != "memory"]
    at = next((index for index, finding in enumerate(findings) if finding.resource == "memory"), 0)
    return [*others[:at], *memory, *others[at:]]


def _folded(
    suspects: Sequence[tuple[Suspect, Owners]], size_of: Callable[[Suspect], float], clean: Callable[[str], str]
) -> str:
    sizes: defaultdict[str, float] = defaultdict(float)
    for suspect, owners in suspects:
        for stack, amount in zip(suspect.stacks, suspect.amounts, strict=True) if size_of(suspect) else ():
            labels = (" ".join(clean(label).replace(";", ",").split()) for label in owners.labels(stack.frames))
            sizes[";".join(labels) or "unknown"] += amount * size_of(suspect) / suspect.held
    return "".join(f"{stack} {size:.0f}\n" for stack, size in sorted(sizes.items()) if size >= 1)
