"""Runs programs on the JVM and Node live, healthy and leaking, and prints what each signal makes of them.

Usage: python benchmarks/heap.py [--runs 3] [--seconds 75] [--at-once 8] [--judge-again] [NAME...]

No scenario has any option. "resident" is the growth rule on the same run's memory alone, which the forced
collections have lowered. The runs stay under build/heap/, where --judge-again reads them.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

from programs import BUILD, Program, chosen, collected, run

from harness.analyzer.judge import judge
from harness.model.result import ProcessResult
from harness.model.status import Status, worst
from harness.pipeline.judging import judge_workload
from harness.store.run_folder import load_result
from harness.store.samples import load_recording

LETTERS = {Status.PASS: ".", Status.FAIL: "F", Status.INCONCLUSIVE: "?", Status.ERROR: "E", Status.SKIPPED: "-"}
SIGNALS = ("resident", "heap", "verdict")


def verdicts(folder: Path) -> tuple[list[Status], ProcessResult]:
    process = judge_workload(load_result(folder).workloads[0], folder).processes[0]
    recording = load_recording(folder, process)
    if process.error or recording is None:
        return [Status.ERROR] * len(SIGNALS), process
    resident = replace(recording, series={"memory": recording.series["memory"]}, heaps=())
    checks = process.checks
    groups = (judge(resident, process.applied).checks, [each for each in checks if each.resource == "heap"], checks)
    return [worst(check.status for check in group) for group in groups], process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=75)
    parser.add_argument("--at-once", type=int, default=8)
    parser.add_argument("--judge-again", action="store_true")
    options = parser.parse_args()
    programs, numbers = chosen(collected(), options.names), range(options.runs)

    def folder(program: Program, leaks: bool, number: int) -> Path:
        return BUILD / "heap" / f"{program.name}-{'leak' if leaks else 'healthy'}-{number}"

    if not options.judge_again:
        runs = product(numbers, programs, (False, True))
        jobs = [(each.workload(leaks, options.seconds), folder(each, leaks, number)) for number, each, leaks in runs]
        with ThreadPoolExecutor(options.at_once) as pool:
            list(pool.map(lambda job: run(*job), jobs))
    totals, costs = Counter(), []
    print(f"{'':26}{'healthy':30}leaking\n{'':26}" + "".join(f"{signal:10}" for signal in SIGNALS * 2))
    for program in programs:
        cells = []
        for leaks in (False, True):
            rows, processes = zip(
                *(verdicts(folder(program, leaks, number) / "run") for number in numbers), strict=True
            )
            costs += [process.collections for process in processes if process.collections]
            for signal, statuses in zip(SIGNALS, zip(*rows, strict=True), strict=True):
                totals.update((signal, leaks, status) for status in statuses)
                cells.append("".join(LETTERS[status] for status in statuses))
        print(f"{program.name:26}" + "".join(f"{cell:10}" for cell in cells))
    print("\n. passed   F failed   ? inconclusive   E error   - not measured")
    each = len(programs) * options.runs
    for signal in SIGNALS:
        caught, alarms = (totals[signal, leaks, Status.FAIL] for leaks in (True, False))
        unsure = [totals[signal, leaks, Status.INCONCLUSIVE] for leaks in (True, False)]
        print(
            f"{signal}: caught {caught} of {each} ({unsure[0]} inconclusive); "
            f"{alarms} false alarms in {each} ({unsure[1]} inconclusive)"
        )
    print(
        f"cost: at most {max(cost.cpu_share for cost in costs):.1%} of a core; "
        f"longest pause {max(cost.longest_pause_s for cost in costs):.2f} s"
    )


if __name__ == "__main__":
    main()
