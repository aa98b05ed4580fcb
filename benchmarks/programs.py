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
WHY = TWINS / "why"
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
    in_memlab: str = ""  # a pattern for the holder in a retainer trace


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


def memlab() -> Path:
    folder = built(
        "memlab", ["npm", "install", "--prefix", ".", "--silent", "--no-audit", "--ignore-scripts", "memlab@2"]
    )
    return folder / "node_modules/memlab/bin/memlab"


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
        yield Program(
            case["name"],
            runtime,
            partial(_released, case),
            culprits,
            case["resource"],
            in_memlab=case.get("in_memlab", ""),
        )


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
        Program("node-heap", "node", partial(_node_twin, "heap"), ("audit",), in_memlab="audit"),
        Program("node-buffer", "node", partial(_node_twin, "buffer"), ("audit",), in_memlab="audit"),
        Program("node-timer", "node", partial(_node_twin, "timer"), ("timers",), in_memlab="Timeout"),
        Program("node-express", "node", _express, ("bus._events",)),
        *(each for each in released_leaks() if each.runtime == "node"),
    ]


def _python_twin(script: str, words: list[str], leaks: bool, seconds: int) -> dict:
    python = python_with("twins", ["prometheus_client"])
    return _alone(
        python, script, _mode(leaks), seconds, *words, cwd=str(TWINS), heap="on" if "spike" in words else "auto"
    )


def _fastapi(bug: str, leaks: bool, seconds: int) -> dict:
    python = python_with("fastapi", ["fastapi", "numpy", "uvicorn"])
    words = [python, "-m", "uvicorn", "--no-access-log", "--host", "127.0.0.1", "--port", PORT, "model_api:app"]
    env = {"BUG": bug if leaks else "none", "OPENBLAS_NUM_THREADS": "1"}
    return _served(words, "/item/{k}", seconds, cwd=str(SERVERS), env=env)


def _go_twin(kind: str, leaks: bool, seconds: int) -> dict:
    folder = built("go", ["env", "CGO_ENABLED=0", "GOTOOLCHAIN=local", "go", "build", "-o", "twin", TWINS / "twin.go"])
    settings = {"env": {"PPROF_PORT": PORT}, "pprof": f"http://127.0.0.1:{PORT}/debug/pprof"}
    return _alone(folder / "twin", _mode(leaks), seconds, kind, cwd=str(TWINS), **settings)


def _c_twin(leaks: bool, seconds: int) -> dict:
    return _alone(
        built("c", ["cc", "-g", "-O1", "-o", "twin", TWINS / "twin.c"]) / "twin", _mode(leaks), seconds, cwd=str(TWINS)
    )


def _redis(leaks: bool, seconds: int) -> dict:
    command = ["redis-server", "--bind", "127.0.0.1", "--port", PORT, "--save", "", "--dir", "${{ workdir }}"]
    load = [sys.executable, str(SERVERS / "redis_load.py"), PORT, _mode(leaks)]
    return {
        "duration": f"{seconds}s",
        "servers": [{"name": "program", "command": command, "ready": {"tcp": PORT}}],
        "clients": [{"name": "load", "command": load, "checks": "off"}],
    }


def _cancelled(leaks: bool, seconds: int) -> dict:
    url = f"http://127.0.0.1:{PORT}/"
    impatient = {"url": url, "rate": "20/s", "timeout": "30ms", "max_failed": "100%"}
    server = {
        "name": "program",
        "command": [sys.executable, str(WHY / "cancel_server.py"), PORT],
        "ready": {"tcp": PORT},
    }
    clients = [{"name": "patient", "http": {"url": url, "rate": "40/s"}}, {"name": "impatient", "http": impatient}]
    return {"duration": f"{seconds}s", "servers": [server], "clients": clients}


def _endless(words: Callable[[], list], leaks: bool, seconds: int) -> dict:
    return {"duration": f"{seconds}s", "servers": _alone(*words(), cwd=str(WHY))["clients"]}


def _redeploy() -> list:
    plugin = ["javac", "-d", "plugin", WHY / "plugin/Plugin.java"]
    folder = built("redeploy", ["javac", "-d", ".", WHY / "Redeploy.java"], plugin)
    return ["java", "-cp", folder, "Redeploy", f"{folder}/plugin/"]


def misleading() -> list[Program]:
    """Leaks that are easy to blame on the wrong thing. TORCH_PYTHON names a Python that has PyTorch."""
    torch = os.environ.get("TORCH_PYTHON", "a Python with PyTorch")
    unjoined = ["cc", "-g", "-pthread", "-o", "unjoined", WHY / "unjoined.c"]
    kinds = {
        "imported": "store.SESSIONS",
        "tasks": "await_reply()",
        "timers": "timer for expire()",
        "atexit": "atexit.register",
        "lru": "bound of 100,000",
        "deque": "bound of 50,000",
        "beside": "kinds.ROWS",
        "decoy": "more in the heap of",  # no profiler sees its leak, so no cause is the right answer
    }
    ruby = "kept = []; loop { kept << 'x' * 4000; 5.times { 'y' * 300 }; sleep 0.01 }"
    perl = "while (1) { push @kept, 'x' x 4000; select(undef, undef, undef, 0.01) }"
    endless = [
        ("cycles", "python", lambda: [sys.executable, "aged_cycles.py"], "Reference cycles", ""),
        ("loaders", "jvm", _redeploy, "Class loaders pile up", ""),
        ("autograd", "python", lambda: [torch, "running_mean.py"], "graph: running_mean.MODEL.running", torch),
        ("unjoined", "native", lambda: [built("unjoined", unjoined) / "unjoined"], "in start_job", ""),
        ("ruby", "other", lambda: ["ruby", "-e", ruby], "blocks of about 4.0", "ruby"),
        ("perl", "other", lambda: ["perl", "-e", perl], "blocks of about 4.0", "perl"),
        *(
            (kind, "python", lambda kind=kind: [sys.executable, "kinds.py", kind], text, "")
            for kind, text in kinds.items()
        ),
    ]
    return [
        Program("why-cancelled", "python", _cancelled, ("cancel_server.STATES",)),
        *(
            Program(f"why-{name}", runtime, partial(_endless, words), (culprit,), needs=needs)
            for name, runtime, words, culprit, needs in endless
        ),
    ]


def others() -> list[Program]:
    """In Python, Go and C."""
    planted = {
        "lru": "Order.total",
        "labels": "LATENCY._metrics",
        "tasks": "never._waiters",
        "handlers": ".handlers",
        "untracked": "planted.SEEN",
        "closure": "record.history",
        "buffer": "planted.LOG",
    }
    bugs = {"dict": "RESULTS", "lru": "Scorer.score", "tasks": "TASKS", "exception": "ERRORS"}
    return [
        *(each for each in released_leaks() if each.runtime == "python"),
        Program("python-twin", "python", partial(_python_twin, "twin.py", []), ("twin.AUDIT",)),
        Program("python-spike", "python", partial(_python_twin, "twin.py", ["100000", "spike"]), ("twin.AUDIT",)),
        *(
            Program(f"python-{kind}", "python", partial(_python_twin, "planted.py", [kind]), (holder,))
            for kind, holder in planted.items()
        ),
        *(
            Program(f"fastapi-{bug}", "python", partial(_fastapi, bug), (f"model_api.{holder}",))
            for bug, holder in bugs.items()
        ),
        Program("go-heap", "go", partial(_go_twin, "heap"), ("audit[n] = &record",), needs="go"),
        Program("go-goroutines", "go", partial(_go_twin, "goroutine"), ("reply <- n",), "goroutines", needs="go"),
        Program("c-twin", "native", _c_twin, ("LEAK: allocated here",)),
        Program("redis", "native", _redis, ("in setCommand",), needs="redis-server"),
    ]
