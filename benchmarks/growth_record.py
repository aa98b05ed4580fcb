"""Records the programs in recordings/programs again: python benchmarks/growth_record.py FOLDER

Needs Linux, gcc, node, java and perl, about 1 GiB and seven minutes. `decidable` is left for a look at the curves.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).parent / "recordings" / "programs"
MB = 10**6
SECONDS = (40, 60, 75)
INTERVAL_S = 0.2
AT_ONCE = 16

# The resource, and how much of it the three leaky runs lose.
FAMILIES = {
    "py_batches": ("memory", (4 * MB, 10 * MB, 25 * MB)),
    "py_spikes": ("memory", (2 * MB, 4 * MB, 12 * MB)),
    "py_tides": ("memory", (5 * MB, 10 * MB, 25 * MB)),
    "py_backlog": ("memory", (5 * MB, 10 * MB, 20 * MB)),
    "py_database": ("memory", (2 * MB, 4 * MB, 12 * MB)),
    "py_documents": ("memory", (2 * MB, 4 * MB, 12 * MB)),
    "py_reload": ("memory", (2 * MB, 4 * MB, 12 * MB)),
    "py_retries": ("memory", (7 * MB, 14 * MB, 28 * MB)),
    "py_connections": ("fds", (25, 40, 80)),
    "py_handlers": ("threads", (15, 25, 50)),
    "c_memtable": ("memory", (4 * MB, 10 * MB, 25 * MB)),
    "c_ring": ("memory", (2 * MB, 4 * MB, 12 * MB)),
    "c_trimmed": ("memory", (3 * MB, 6 * MB, 12 * MB)),
    "node_buffers": ("memory", (10 * MB, 20 * MB, 40 * MB)),
    "node_collected": ("memory", (8 * MB, 16 * MB, 30 * MB)),
    "java_serial": ("memory", (8 * MB, 16 * MB, 30 * MB)),
    "java_parallel": ("memory", (8 * MB, 16 * MB, 30 * MB)),
    "perl_cache": ("memory", (2 * MB, 4 * MB, 12 * MB)),
}


def command(runtime, kind, build):
    return {
        "py": [sys.executable, PROGRAMS / "services.py"],
        "c": [build / "services"],
        "node": ["node", "--expose-gc", PROGRAMS / "services.js"],
        "java": ["java", f"-XX:+Use{kind.title()}GC", "-Xms24m", "-Xmx96m", "-cp", build, "Services"],
        "perl": ["perl", PROGRAMS / "services.pl"],
    }[runtime]


def record(path, words):
    with subprocess.Popen(words) as process, path.open("w") as file:
        file.write("time_s,memory_bytes,fds,threads\n")
        start = time.monotonic()
        while process.poll() is None:
            try:
                status = dict(
                    line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
                )
                memory, fds = int(status["RssAnon"].split()[0]) * 1024, len(os.listdir(f"/proc/{process.pid}/fd"))
            except (KeyError, OSError):
                break  # it is exiting
            file.write(f"{time.monotonic() - start:.2f},{memory},{fds},{int(status['Threads'])}\n")
            time.sleep(INTERVAL_S)
    if process.returncode:
        raise SystemExit(f"{path.name}: exit {process.returncode}")


def main(folder):
    folder.mkdir(parents=True)
    labels, runs = [("file", "label", "resource", "family", "leaked", "decidable")], []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(AT_ONCE) as pool:
        build = Path(scratch)
        subprocess.run(["gcc", "-O1", "-o", build / "services", PROGRAMS / "services.c"], check=True)
        subprocess.run(["javac", "-d", build, PROGRAMS / "Services.java"], check=True)
        for run, seconds in enumerate(SECONDS):
            for family, (resource, leaks) in FAMILIES.items():
                runtime, kind = family.split("_")
                for label, leak in (("healthy", 0), ("leak", leaks[run])):
                    name = f"{family}-{label}-{run + 1}.csv"
                    words = [*command(runtime, kind, build), kind, str(seconds), str(3 * len(labels) + run), str(leak)]
                    labels.append((name, label, resource, family, leak, ""))
                    runs.append(pool.submit(record, folder / name, words))
        for finished in runs:
            finished.result()
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([labels[0], *sorted(labels[1:])])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
