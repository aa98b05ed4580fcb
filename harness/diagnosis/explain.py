"""From all that was seen of one server or client to its findings, and to a word on how much they explain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from harness.analyzer.growth.sentences import MAY_BE_A_CACHE
from harness.diagnosis.memory_findings import MemoryFindings, Observations
from harness.diagnosis.owners import Owners
from harness.diagnosis.stack_findings import count_findings
from harness.model.finding import Diagnosis, Finding
from harness.model.result import ProcessResult
from harness.model.signals import SIGNALS
from harness.model.verdict import CheckResult
from harness.text.printing import clip, printable

_LONGEST_LINE = 300


@dataclass(frozen=True)
class Explanation:
    findings: list[Finding]  # all of the process's, for every resource
    diagnosis: Diagnosis
    folded: str
    checks: list[CheckResult]  # with the same statuses


def explain(process: ProcessResult, seen: Observations) -> Explanation:
    owners = cache(partial(Owners, seen.home))
    profiles = [profile for capture in seen.captures.values() for profile in capture.profiles]
    findings, profiler = list(process.findings), next(iter(seen.captures))
    sentences, explained, outside, folded, is_told = [], None, [], "", True
    if "memory" in seen.resources:
        of_memory = [each for each in profiles if each.resource == "memory"]
        memory = MemoryFindings(process, seen, of_memory, owners)
        found = memory.findings
        if not memory.is_told and seen.pace.heap_rate:  # what explains little of its memory may explain its live heap
            pace = replace(seen.pace, resource="heap", rate=seen.pace.heap_rate)
            heap = MemoryFindings(process, replace(seen, pace=pace), of_memory, owners)
            found = [*found, *(heap.findings if heap.is_told else ())]
        findings = _in_place_of("memory", findings, [_cleaned(each) for each in found])
        sentences, explained, outside = [memory.summary(profiler)], memory.explained, memory.outside
        folded, is_told = memory.folded(), memory.is_told
    for resource in sorted(seen.resources - {"memory"}):
        counted = [each for each in profiles if each.resource == resource]
        lines = count_findings(resource, counted, lambda profile: owners(profile.interpreter))
        from_outside = [each for each in findings if each.resource == resource]
        findings = _in_place_of(resource, findings, [*(_cleaned(each) for each in lines), *from_outside])
        if not lines:
            sentences.append(f"No line was found for its {SIGNALS[resource].label}: they may come from native code.")
        elif from_outside:
            sentences.append(f"From outside, in the run that was judged: {from_outside[0].message}")
    message = " ".join(sentences) or f"It was run again under {profiler}."
    diagnosis = Diagnosis(
        profiler=profiler,
        message=message,
        explained=explained,
        outside=outside,
        resource=seen.pace.resource if "memory" in seen.resources else None,
        found_no_cause=not is_told,
    )
    return Explanation(findings, diagnosis, folded, [_without_a_guess(each, findings, seen) for each in process.checks])


def _without_a_guess(check: CheckResult, findings: Sequence[Finding], seen: Observations) -> CheckResult:
    """Once the cause is known, it tells whether that is a cache."""
    first = next((each for each in findings if each.resource == check.resource), None)
    is_known = first and (
        first.classic or (first.kind == "holder" and all(each.has_bounds for each in seen.captures.values()))
    )
    if is_known and check.resource in ("memory", "heap"):
        return check.replace(message=check.message.replace(f" {MAY_BE_A_CACHE}", ""))
    return check


def _cleaned(finding: Finding) -> Finding:
    texts = {
        name: printable(value)
        for name, value in finding
        if isinstance(value, str) and name not in ("resource", "kind", "classic")
    }
    if "source_line" in texts:
        texts["source_line"] = clip(texts["source_line"], _LONGEST_LINE)
    return finding.replace(**texts)


def _in_place_of(resource: str, findings: Sequence[Finding], new: list[Finding]) -> list[Finding]:
    """The order of the resources stays."""
    others = [finding for finding in findings if finding.resource != resource]
    at = next((index for index, finding in enumerate(findings) if finding.resource == resource), 0)
    return [*others[:at], *new, *others[at:]]
