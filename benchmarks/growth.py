"""The growth rule beside the rules that it replaces: python benchmarks/growth.py [SECTION]...

Sections: recordings, shapes, edits, detectable, speed. All of them take about two minutes.
"""

import csv
import sys
import time
import tracemalloc
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from growth_curves import SHAPES, generate
from scipy.stats import kendalltau

from harness.analyzer.evidence import Circumstances
from harness.analyzer.judge import judge
from harness.model.checks import DEFAULT_RULES, Checks, Rule, Warmup
from harness.model.recording import Recording
from harness.store.samples import read_samples
from harness.text.units import MB

RECORDINGS = Path(__file__).parent / "recordings"
SETS = ("development", "families", "packages")
# The rule's constants were chosen on seeds below 300.
SEEDS = range(1000, 1200)
# These programs end by themselves, with a last job. A live run knows that, and a file of samples does not say.
ENDED_BY_THEMSELVES = ("py_final", "last burst or drop")


@dataclass(frozen=True)
class Case:
    name: str
    leaks: bool
    decidable: bool
    resource: str  # "any" where none of them may fail
    recording: Recording


def cases(folder):
    with (RECORDINGS / folder / "labels.csv").open() as file:
        for row in csv.DictReader(file):
            recording = read_samples(RECORDINGS / folder / row["file"], row["file"])
            yield Case(row["file"], row["label"] == "leak", row["decidable"] == "yes", row["resource"], recording)


def decidable_cases():
    return [case for folder in SETS for case in cases(folder) if case.decidable]


def generated(shape, seed, samples=None):
    resource, values = generate(shape, seed, samples)
    return Case(shape, SHAPES[shape], True, resource, Recording(shape, np.arange(len(values)) / 2, {resource: values}))


def growth_check(case, knows_the_ending=True):
    rules = tuple(rule for rule in DEFAULT_RULES if case.resource in (rule.resource, "any"))
    known = Circumstances(has_teardown=knows_the_ending and case.name.startswith(ENDED_BY_THEMSELVES))
    checks = judge(case.recording, Checks(rules=rules), circumstances=known).checks
    return min(checks, key=lambda check: check.status.rank)


def ours(case):
    return growth_check(case).status


def triton(limit):
    def verdict(case):
        rule = Rule(resource=case.resource.replace("any", "memory"), name="mean_max", limit=limit, trim=0.05)
        return judge(case.recording, Checks(warmup=Warmup(kind="share", amount=0.5), rules=(rule,))).checks[0].status

    return verdict


def mann_kendall(case):
    values = case.recording.series[case.resource.replace("any", "memory")]
    half = values[len(values) // 2 :]
    test = kendalltau(np.arange(len(half)), half)
    return "fail" if test.statistic > 0 and test.pvalue < 0.01 else "pass"


RULES = {
    "Triton's, 100 MB": triton(100 * MB),
    "Triton's, 10 MB": triton(10 * MB),
    "Triton's, 1 MB": triton(MB),
    "Mann-Kendall on the second half, p < 0.01": mann_kendall,
    "growth, with no options": ours,
}


def table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def tally(rule, chosen):
    counts = Counter((case.leaks, rule(case)) for case in chosen)
    return counts[True, "fail"], counts[False, "fail"], counts[False, "pass"]


def score_header(title, chosen):
    leaks = sum(case.leaks for case in chosen)
    healthy = len(chosen) - leaks
    return title, f"leaks caught, of {leaks}", f"false alarms, of {healthy}", f"plain passes, of {healthy}"


def recordings():
    for folder in SETS:
        every = list(cases(folder))
        chosen = [case for case in every if case.decidable]
        table(score_header(folder, chosen), [(name, *tally(rule, chosen)) for name, rule in RULES.items()])
        wrong = [f"{case.name} ({ours(case)})" for case in chosen if ours(case) != ("fail" if case.leaks else "pass")]
        print("\nNot as labelled:", ", ".join(wrong) or "none")
        if others := [case for case in every if not case.decidable]:
            table(score_header(f"{folder}, not decidable", others), [("growth", *tally(ours, others))])


def shapes():
    counts = {shape: Counter(ours(generated(shape, seed)) for seed in SEEDS) for shape in SHAPES}
    statuses = ("pass", "inconclusive", "fail")
    rows = [(shape, SHAPES[shape], *(count[status] for status in statuses)) for shape, count in counts.items()]
    totals = [("all", leaks, *np.sum([row[2:] for row in rows if row[1] == leaks], axis=0)) for leaks in (False, True)]
    as_files = Counter(growth_check(generated("last burst or drop", seed), False).status for seed in SEEDS)
    totals.append(("last burst or drop, from a file", False, *(as_files[status] for status in statuses)))
    table(("shape", "leaks", *statuses), rows + totals)
    short = {size: [generated(shape, seed, size) for shape in SHAPES for seed in SEEDS[:25]] for size in (20, 40)}
    table(score_header("samples", short[20]), [(size, *tally(ours, chosen)) for size, chosen in short.items()])


def edits():
    def edited(case, rows):
        whole = case.recording
        kept = rows(len(whole.position))
        series = {key: values[kept] for key, values in whole.series.items()}
        return replace(case, recording=replace(whole, position=whole.position[kept], series=series))

    chosen = decidable_cases()
    before = [ours(case) for case in chosen]
    rows = []
    for name, kept in {
        "every second sample": lambda count: slice(None, None, 2),
        "every fifth sample": lambda count: slice(None, None, 5),
        "first tenth cut": lambda count: slice(count // 10, None),
        "last tenth cut": lambda count: slice(count - count // 10),
    }.items():
        after = [edited(case, kept) for case in chosen]
        same = sum(ours(case) == status for case, status in zip(after, before, strict=True))
        rows.append((name, *tally(ours, after), same))
    table((*score_header("edit", chosen), f"same verdict, of {len(chosen)}"), rows)


def detectable():
    def with_leak(case, resource, rate):
        whole = case.recording
        values = whole.series[resource] + rate * (whole.position - whole.position[0])
        return ours(replace(case, resource=resource, recording=replace(whole, series={resource: values})))

    rows = []
    synthetic = [generated(shape, seed) for shape in SHAPES for seed in SEEDS[:30]]
    for name, chosen in (("recorded", decidable_cases()), ("generated", synthetic)):
        checks = [(case, growth_check(case)) for case in chosen]
        passes = [(case, check) for case, check in checks if check.status == "pass"]
        fails = [(case, check) for case, check in checks if check.status == "fail"]
        twice = sum(with_leak(case, check.resource, 2 * check.detectable) == "fail" for case, check in passes)
        third = sum(with_leak(case, check.resource, check.detectable / 3) != "fail" for case, check in passes)
        steeper = sum(
            all(with_leak(case, check.resource, factor * check.value) != "pass" for factor in (0.3, 1, 10))
            for case, check in fails
        )
        rows.append((name, len(passes), twice, third, len(fails), steeper))
    table(("curves", "passes", "fail with twice", "do not with a third", "failures", "never pass when steeper"), rows)


def speed():
    rows = []
    checks = Checks(rules=DEFAULT_RULES)
    for count in (1000, 120_000, 1_200_000):
        noise = np.random.default_rng(1).normal(size=count)
        series = {"memory": 100 * MB + MB * noise, "fds": np.round(20 + noise), "threads": np.full(count, 4.0)}
        recording = Recording("long", np.arange(count) / 2, series)
        times = []
        for _ in range(5):
            start = time.process_time()
            judge(recording, checks)
            times.append(time.process_time() - start)
        tracemalloc.start()
        judge(recording, checks)
        rows.append((f"{count:,}", f"{min(times) * 1000:.0f}", f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f}"))
        tracemalloc.stop()
    table(("samples of three resources", "CPU ms", "extra MiB"), rows)


def run_sections(*all_sections):
    """Those that the command line names, or all."""
    sections = {section.__name__: section for section in all_sections}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"No section {', '.join(unknown)}; choose from {', '.join(sections)}")
    for section in sys.argv[1:] or sections:
        sections[section]()


if __name__ == "__main__":
    run_sections(recordings, shapes, edits, detectable, speed)
