"""Where `harness run --diagnose` ranks the culprit of each leak in leaks/, beside memray's own leak report.

Usage: python benchmarks/diagnosis.py [CASE...]

Each case runs live, in an environment of its pins that is built under build/leaks/ and has no memray.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import memray

LEAKS = Path(__file__).resolve().with_name("leaks")
ENVIRONMENTS = LEAKS.parent.parent / "build" / "leaks"
SECONDS = "20"
AT_ONCE = 3  # the workloads sleep most of the time
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def environment(case: dict) -> Path:
    folder = ENVIRONMENTS / case["name"]
    if not (folder / "built").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", folder], check=True)
        if case["leaky"]:
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]
            subprocess.run([*pip, "--disable-pip-version-check", *case["leaky"]], check=True)
        (folder / "built").touch()
    return folder


def diagnose(case: dict, venv: Path, scratch: Path) -> dict:
    command = [str(venv / "bin/python"), "workload.py", SECONDS]
    client = {"name": "client", "command": command, "cwd": str(LEAKS / case["name"]), "env": ONE_THREAD}
    scenario = {"sampling": {"interval": "0.1s"}, "workloads": [{"name": case["name"], "clients": [client]}]}
    (scratch / "scenario.yaml").write_text(json.dumps(scenario))
    harness = [sys.executable, "-m", "harness", "run", "scenario.yaml", "--diagnose", "--out", "run"]
    subprocess.run(harness, cwd=scratch, capture_output=True)
    return json.loads((scratch / "run/result.json").read_text())["workloads"][0]["processes"][0]


def is_guilty(finding: dict, case: dict) -> bool:
    if "pattern" in case:
        return case["pattern"] in finding["where"]
    if "line" in case:
        return case["line"] in (finding["source_line"] or "")
    return (finding["owner"] or "").lower() == case["leaky"][0].replace("==", " ").lower()


def memrays_rank(case: dict, venv: Path, scratch: Path, guilty: dict) -> int | None:
    """The culprit's, among the lines that hold memory at the end of a plain `memray run`.

    An extension has no line there, so the Python line that called it counts.
    """
    capture, packages = scratch / "plain.bin", next(venv.glob("lib/*/site-packages"))
    run = [sys.executable, "-m", "memray", "run", "--trace-python-allocators", "-o", capture, "workload.py", SECONDS]
    env = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(packages)}
    subprocess.run(run, cwd=LEAKS / case["name"], env=env, capture_output=True, check=True)
    held: Counter[str] = Counter()
    for record in memray.FileReader(capture).get_leaked_allocation_records():
        for _, file, line in record.stack_trace(1):
            held[f"{Path(file).name}:{line}"] += record.size
    lines = [line for line, _ in held.most_common()]
    line = Path(guilty["where"].split(" in ")[0]).name
    return lines.index(line) + 1 if line in lines else None


def score(name: str) -> tuple[str, tuple[int | None, int | None] | None]:
    """A row of the table, and for a memory leak the two ranks."""
    case = json.loads((LEAKS / name / "case.json").read_text())
    venv, is_memory = environment(case), case["resource"] == "memory"
    with tempfile.TemporaryDirectory() as scratch:
        process = diagnose(case, venv, Path(scratch))
        findings = [finding for finding in process["findings"] if finding["resource"] == case["resource"]]
        rank = next((rank for rank, finding in enumerate(findings, 1) if is_guilty(finding, case)), None)
        theirs = memrays_rank(case, venv, Path(scratch), findings[rank - 1]) if rank and is_memory else None
    share = (process["diagnosis"] or {}).get("explained") if is_memory else None
    explained = "-" if share is None else f"{share:.0%}"
    first = findings[0]["message"] if findings else f"none; the verdict was {process['status']}"
    return f"{name:26}{rank or '-':>5}{theirs or '-':>8}{explained:>11}  {first}", (rank, theirs) if is_memory else None


def main(names: list[str]) -> None:
    ranks = []
    print(f"{'case':26}{'rank':>5}{'memray':>8}{'explained':>11}  first finding")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for row, both in pool.map(score, names or sorted(path.parent.name for path in LEAKS.glob("*/case.json"))):
            print(row, flush=True)
            ranks += [both] if both else []
    for tool, column in (("harness", 0), ("memray", 1)):
        found = [each[column] for each in ranks if each[column]]
        first, in_three = found.count(1), sum(rank <= 3 for rank in found)
        print(f"{tool}: of {len(ranks)} memory leaks, {first} first and {in_three} in the first three")


if __name__ == "__main__":
    main(sys.argv[1:])
