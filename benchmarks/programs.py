"""The programs that heap.py and diagnosis.py run, each as a workload. What they need is built under build/."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("BENCHMARK_BUILD", HERE.parent / "build"))
TWINS, SERVERS, LEAKS = HERE / "twins", HERE / "servers", HERE / "leaks"
TOMCAT = Path(os.environ.get("CATALINA_HOME", "/usr/share/tomcat10"))
PORT = "${{ ports.web }}"


@dataclass(frozen=True)
class Program:
    name: str
    runtime: str
    workload: Callable[[bool, int], dict]  # given whether it leaks, and its seconds; the process is named "program"
    culprits: tuple[str, ...]  # what a right finding says: the holder, the guilty package or the line
    resource: str = "memory"
    needs: str = ""  # a program without which it is left out


def run(workload: dict, folder: Path, *options: str) -> dict:
    """The result of the process named "program"."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "run", ignore_errors=True)
    (folder / "scenario.yaml").write_text(json.dumps({"workloads": [{"name": folder.name, **workload}]}))
    harness = [sys.executable, "-m", "harness", "run", "scenario.yaml", "--out", "run", *options]
    (folder / "output.txt").write_bytes(subprocess.run(harness, cwd=folder, stdout=subprocess.PIPE).stdout)
    return json.loads((folder / "run/result.json").read_text())["workloads"][0]["processes"][0]


def chosen(programs: list[Program], names: list[str]) -> list[Program]:
    """Those whose name starts with one of these, or all."""
    wanted = [each for each in programs if not names or each.name.startswith(tuple(names))]
    for each in wanted:
        if each.needs and not shutil.which(each.needs):
            print(f"{each.name} is left out: {each.needs} is not installed", file=sys.stderr)
    return [each for each in wanted if not each.needs or shutil.which(each.needs)]


def built(name: str, *commands: list) -> Path:
    folder = BUILD / "programs" / name
    if not (folder / "built").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for command in commands:
            subprocess.run(list(map(str, command)), cwd=folder, check=True)
        (folder / "built").touch()
    return folder


def python_with(name: str, pins: list[str]) -> Path:
    """An environment that has no memray."""
    venv = [sys.executable, "-m", "venv", "--clear", "--without-pip", "."]
    pip = [sys.executable, "-m", "pip", "--python", "bin/python", "install", "--quiet", "--disable-pip-version-check"]
    return built(name, venv, *([[*pip, *pins]] if pins else [])) / "bin/python"


def node_project(name: str, script: Path, pins: list[str]) -> Path:
    folder = built(name, ["npm", "install", "--prefix", ".", "--silent", "--no-audit", "--ignore-scripts", *pins])
    shutil.copy(script, folder / "main.js")
    return folder


@cache
def _classes() -> Path:
    return built("java", ["javac", "--release", "17", "-d", ".", TWINS / "Twin.java", SERVERS / "Server.java"])


def _mode(leaks: bool) -> str:
    return "leak" if leaks else "healthy"


def _alone(*words: object, **settings: object) -> dict:
    return {"clients": [{"name": "program", "command": list(map(str, words)), **settings}]}


def _served(words: list, path: str, seconds: int, **settings: object) -> dict:
    ready = {"http": f"http://127.0.0.1:{PORT}{path.replace('{k}', '0')}", "timeout": "120s"}
    load = [sys.executable, str(SERVERS / "load.py"), PORT, "200", path]
    return {
        "duration": f"{seconds}s",
        "servers": [{"name": "program", "command": list(map(str, words)), "ready": ready, **settings}],
        "clients": [{"name": "load", "command": load, "checks": "off"}],
    }


def _jvm_twin(options: str, kind: str, leaks: bool, seconds: int) -> dict:
    return _alone("java", *options.split(), "-cp", _classes(), "Twin", _mode(leaks), seconds, kind)


def _jvm_server(leaks: bool, seconds: int) -> dict:
    return _served(["java", "-cp", _classes(), "Server", PORT, _mode(leaks), 3], "/item/{k}", seconds)


def _tomcat(leaks: bool, seconds: int) -> dict:
    env = {"CATALINA_BASE": "${{ workdir }}", "CATALINA_OPTS": f"-Dport={PORT} -Dmode={_mode(leaks)}"}
    defaults = next(path for path in (TOMCAT / "etc/web.xml", TOMCAT / "conf/web.xml") if path.exists())
    setup = [["cp", "-r", f"{SERVERS}/tomcat/.", "${{ workdir }}"], ["cp", str(defaults), "${{ workdir }}/conf"]]
    served = _served([TOMCAT / "bin/catalina.sh", "run"], "/item.jsp?id={k}", seconds, env=env)
    return {"setup": [{"command": step} for step in setup], **served}


def _node_twin(kind: str, leaks: bool, seconds: int) -> dict:
    return _alone("node", "twin.js", _mode(leaks), seconds, kind, cwd=str(TWINS))


def _express(leaks: bool, seconds: int) -> dict:
    project = node_project("express", SERVERS / "express.js", ["express@5"])
    return _served(["node", "main.js", PORT, _mode(leaks), 8], "/item/{k}", seconds, cwd=str(project))


def _released(case: dict, leaks: bool, seconds: int) -> dict:
    kind = "leaky" if leaks else "fixed"
    name, source = f"{case['name']}-{kind}", LEAKS / case["name"]
    if case.get("runtime") == "node":
        return _alone("node", "main.js", seconds, cwd=str(node_project(name, source / "workload.js", case[kind])))
    python = python_with(name, case[kind])
    return _alone(python, "workload.py", seconds, cwd=str(source), env={"OPENBLAS_NUM_THREADS": "1"})


def released_leaks() -> Iterator[Program]:
    for path in sorted(LEAKS.glob("*/case.json")):
        case = json.loads(path.read_text())
        culprits = tuple(case.get("holders", ())) + tuple(
            pin.replace("==", " ").replace("@", " ") for pin in case["leaky"][:1]
        )
        runtime = case.get("runtime", "python")
        yield Program(case["name"], runtime, partial(_released, case), culprits, case["resource"])


def collected() -> list[Program]:
    """On the JVM and Node."""
    collectors = {
        "g1": "-XX:+UseG1GC",
        "g1-pretouched": "-XX:+UseG1GC -Xms256m -Xmx256m -XX:+AlwaysPreTouch",
        "parallel": "-XX:+UseParallelGC",
        "serial": "-XX:+UseSerialGC",
        "zgc": "-XX:+UseZGC -Xmx512m",
    }
    return [
        *(
            Program(f"jvm-{name}", "jvm", partial(_jvm_twin, options, "heap"), ("Twin.AUDIT",))
            for name, options in collectors.items()
        ),
        Program("jvm-direct", "jvm", partial(_jvm_twin, "", "direct"), ("Twin.AUDIT",)),
        Program("jvm-server", "jvm", _jvm_server, ("Server.FLIGHT",)),
        Program("jvm-tomcat", "jvm", _tomcat, ("item_jsp.VIEWED",), needs=str(TOMCAT / "bin/catalina.sh")),
        Program("node-heap", "node", partial(_node_twin, "heap"), ("audit",)),
        Program("node-buffer", "node", partial(_node_twin, "buffer"), ("audit",)),
        Program("node-timer", "node", partial(_node_twin, "timer"), ("timers",)),
        Program("node-express", "node", _express, ("bus._events",)),
        *(each for each in released_leaks() if each.runtime == "node"),
    ]
