"""Where `harness run --diagnose` ranks the culprit of each leak, beside memray's and memlab's own reports.

Usage: python benchmarks/diagnosis.py [--seconds 25] [--at-once 6] [--no-peers] [NAME...]
       python benchmarks/diagnosis.py --attach | --survive 200 [NAME...]

A finding is right if it names the holder, the guilty package or the guilty line, as programs.py gives them.
A first finding is wrong if it names another cause.
Each program runs live. One that the verdict does not catch in so short a run is run again with a `peak` that it
must exceed, and marked with a star. The runs stay under build/diagnosis/. attaching.py has the other two uses.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import attaching
import memray
from programs import BUILD, Program, chosen, collected, memlab, misleading, others, run

CAUSES = ("holder", "class", "stack", "allocator", "blocks")
SNAPSHOTS = """
(function snapshot(number) {
  setTimeout(() => {
    require('v8').writeHeapSnapshot(`${process.env.FOLDER}/${number}.heapsnapshot`);
    number < 2 ? snapshot(number + 1) : process.exit();
  }, 0.28 * process.env.MS);
})(0);
"""


def rank_of(program: Program, texts: list[str]) -> int | None:
    return next((rank for rank, text in enumerate(texts, 1) if any(each in text for each in program.culprits)), None)


def memrays_rank(program: Program, client: dict, folder: Path, guilty: dict) -> int | None:
    """That of the guilty finding's line, among those that hold memory at the end of a plain `memray run`.

    It names no holder, and an extension has no line there, so the Python line that called it counts.
    """
    python, *words = client["command"]
    packages, capture = next(Path(python).parents[1].glob("lib/*/site-packages")), folder / "plain.bin"
    command = [sys.executable, "-m", "memray", "run", "--force", "--trace-python-allocators", "-o", capture, *words]
    env = {**os.environ, **client.get("env", {}), "PYTHONPATH": str(packages)}
    subprocess.run(command, cwd=client["cwd"], env=env, capture_output=True, check=True)
    held = Counter()
    for record in memray.FileReader(capture).get_leaked_allocation_records():
        for _, file, line in record.stack_trace(1):
            held[f"{Path(file).name}:{line}"] += record.size
    capture.unlink()
    lines = [line for line, _ in held.most_common()]
    line = Path((guilty["allocated_at"] or guilty["where"]).split(" in ")[0]).name
    return lines.index(line) + 1 if line in lines else None


def memlabs_rank(program: Program, folder: Path, seconds: int) -> int | None:
    """That of the first retainer trace that has the last name of the holder."""
    (client,) = program.workload(True, 4 * seconds)["clients"]  # it is ended after the last snapshot
    (folder / "snapshots.js").write_text(SNAPSHOTS)
    env = {**os.environ, "FOLDER": str(folder), "MS": str(seconds * 1000)}
    node, *words = client["command"]
    subprocess.run([node, "-r", folder / "snapshots.js", *words], cwd=client["cwd"], env=env, capture_output=True)
    files = [folder / f"{number}.heapsnapshot" for number in range(3)]
    options = [word for pair in zip(("--baseline", "--target", "--final"), files, strict=True) for word in pair]
    command = ["node", memlab(), "find-leaks", "--trace-all-objects", "--work-dir", folder / "memlab", *options]
    report = subprocess.run(command, capture_output=True, text=True, timeout=300).stderr
    (folder / "memlab.txt").write_text(report)
    for file in files:
        file.unlink(missing_ok=True)
    traces = report.split("--Similar leaks in this run")[1:]
    return next((rank for rank, trace in enumerate(traces, 1) if re.search(program.in_memlab, trace)), None)


def score(options: argparse.Namespace, job: tuple[Program, dict]) -> tuple[str, dict]:
    """A row of the table, and the ranks of the tools that apply, with the time from the verdict to the end."""
    program, workload = job
    folder, star = BUILD / "diagnosis" / program.name, ""
    began, process = time.monotonic(), run(workload, folder, "--diagnose")
    subject = next(
        each for each in (*workload.get("servers", ()), *workload.get("clients", ())) if each["name"] == "program"
    )
    if not process["diagnosis"] and program.resource == "memory":
        subject["checks"], star = {"memory": {"peak": "1KB"}}, "*"
        began, process = time.monotonic(), run(workload, folder, "--diagnose")
    after_s = time.monotonic() - began - json.loads((folder / "run/result.json").read_text())["duration_s"]
    resources = ("memory", "heap") if program.resource == "memory" else (program.resource,)
    findings = [finding for finding in process["findings"] if finding["resource"] in resources]
    ranks = {"harness": rank_of(program, [f"{each['message']} {each['source_line']}" for each in findings])}
    if not options.no_peers and program.resource == "memory" and "servers" not in workload:
        if program.runtime == "python" and ranks["harness"]:
            ranks["memray"] = memrays_rank(program, subject, folder, findings[ranks["harness"] - 1])
        elif program.runtime == "node":
            ranks["memlab"] = memlabs_rank(program, folder, options.seconds)
    peer = next((f"{tool} {rank or 'none'}" for tool, rank in ranks.items() if tool != "harness"), "")
    first = findings[0]["message"] if findings else f"none; the verdict was {process['status']}"
    is_wrong = bool(findings) and findings[0]["kind"] in CAUSES and ranks["harness"] != 1
    rank = f"{'wrong ' * is_wrong}{ranks['harness'] or '-'}"
    return f"{program.name + star:26}{rank:>8}{after_s:6.0f} s  {peer:13}{first}", ranks | {
        "wrong": is_wrong,
        "s": after_s,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=int, default=25)
    parser.add_argument("--at-once", type=int, default=6)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--attach", action="store_true")
    parser.add_argument("--max-pause", default="10s")
    parser.add_argument("--survive", type=int, metavar="TIMES")
    options = parser.parse_args()
    if options.attach or options.survive:
        return attaching.main(options)
    programs = chosen([*others(), *collected(), *misleading()], options.names)
    if not options.no_peers and any(program.runtime == "node" for program in programs):
        memlab()
    scores = []
    print(f"{'program':26}{'rank':>8}{'took':>8}  {'peer':13}first finding")
    with ThreadPoolExecutor(options.at_once) as pool:
        jobs = [(program, program.workload(True, options.seconds)) for program in programs]
        for row, ranks in pool.map(partial(score, options), jobs):
            print(row, flush=True)
            scores.append(ranks)
    for tool in ("harness", "memray", "memlab"):
        ranks = [each[tool] for each in scores if tool in each]
        in_three = sum(rank <= 3 for rank in ranks if rank)
        print(f"{tool}: of {len(ranks)} leaks, {ranks.count(1)} first and {in_three} in the first three")
    print(f"wrong first findings: {sum(each['wrong'] for each in scores)}; the target is none")
    times = [each["s"] for each in scores]
    print(f"from the verdict to the end: a median of {median(times):.0f} s; {sum(s <= 60 for s in times)} within 60 s")


if __name__ == "__main__":
    main()
