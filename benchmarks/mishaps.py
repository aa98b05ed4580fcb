"""Whether a pass is true: python benchmarks/mishaps.py [SECTION]...

Sections: mishaps, bounds, steps, looks. All of them take about five minutes.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from growth import decidable_cases, run_sections, table
from growth_curves import SHAPES, generate

from harness.analyzer.judge import needs_longer
from harness.model.checks import DEFAULT_RULES, Checks
from harness.model.plan import Duration
from harness.model.recording import Recording
from harness.runner.clock import look_times
from tests.support.curves import check, recording
from tests.support.mishaps import MISHAPS, leak_with_mishaps, regular_steps, with_hidden_leak

STATUSES = ("fail", "error", "inconclusive", "pass")


def mishaps():
    """A known leak, and a random few of the things that hide one."""
    counts = defaultdict(Counter)
    for seed in range(5000, 6000):
        run = leak_with_mishaps(seed)
        for name in (*(run.mishaps or ["none"]), "all"):
            counts[name].update([run.status, "runs", *["false"] * run.has_false_bound])
    rows = [(name, *(counts[name][key] for key in ("runs", *STATUSES, "false"))) for name in ("none", *MISHAPS, "all")]
    table(("mishap", "runs", *STATUSES, "passes with a false bound"), rows)


def bounds():
    """Each healthy shape, with a steady leak around the edge of what the rule can see."""
    rows = []
    for shape in (shape for shape, leaks in SHAPES.items() if not leaks):
        found = [with_hidden_leak(*generate(shape, seed), seed) for seed in range(1000, 1200)]
        passes = [(rate, each) for rate, each in found if each.status == "pass"]
        rows.append((shape, len(passes), sum(rate <= each.at_most for rate, each in passes)))
    table(("shape", "passes", "with a true bound"), [*rows, ("all", *np.sum([row[1:] for row in rows], axis=0))])


def steps():
    rows = []
    for count in (3, 4, 5):
        found = Counter(check(recording(regular_steps(count, seed))).status for seed in range(200))
        rows.append((count, *(found[status] for status in STATUSES if status != "error")))
    table(("regular steps of 1 MiB", "fail", "inconclusive", "pass"), rows)


def looks():
    """The recordings as runs with `duration: {min, max}`, where each one's length is the max."""

    def outcome(case, ratio):
        whole = case.recording
        checks = Checks(rules=tuple(rule for rule in DEFAULT_RULES if case.resource in (rule.resource, "any")))
        for share in look_times(Duration(1 / ratio, 1)):
            rows = slice(round(share * len(whole.position)))
            series = {key: values[rows] for key, values in whole.series.items()}
            rounds = None if whole.rounds is None else whole.rounds[rows]
            so_far = Recording(whole.name, whole.position[rows], series, whole.axis, rounds)
            if share == 1 or not needs_longer(so_far, checks, share):
                return min(
                    (check(so_far, rule).status for rule in checks.rules if rule.resource in series), key=STATUSES.index
                ), share

    rows, chosen = [], decidable_cases()
    for ratio in (1, 2, 3, 5):
        found = [(case.leaks, *outcome(case, ratio)) for case in chosen]
        failed = Counter(leaks for leaks, status, _ in found if status == "fail")
        share = np.mean([share for leaks, _, share in found if not leaks])
        rows.append((ratio, failed[True], failed[False], f"{share:.0%}"))
    leaks = sum(case.leaks for case in chosen)
    table(("max / min", f"caught, of {leaks}", f"false alarms, of {len(chosen) - leaks}", "healthy runs took"), rows)


if __name__ == "__main__":
    run_sections(mishaps, bounds, steps, looks)
