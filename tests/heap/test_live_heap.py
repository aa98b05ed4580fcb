"""The live heap of real JVMs, Nodes and Pythons, and the goroutines of a real Go program."""

import json
import os
import subprocess
from textwrap import dedent

import pytest

from harness.runtimes.jvm import Jvm
from harness.runtimes.mailbox import INJECTED, Mailbox
from harness.sampler.sources.heap_meters import JvmMeter, tenured_bytes
from tests.support import cli
from tests.support.tools import require

JAVA = """
import java.util.*;
public class Shop {
    static final List<byte[]> KEPT = new ArrayList<>();
    static volatile byte[] garbage;
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready " + System.getProperty("theirs"));
        for (int step = 0; step < 8000; step++) {
            garbage = new byte[50_000];
            if (arguments[0].equals("leak")) KEPT.add(new byte[5_000]);
            Thread.sleep(10);
        }
    }
}
"""
NODE = """
const kept = [];
globalThis.shop = (kind) => setInterval(() => {
  if (kind === 'heap') kept.push(new Array(1000).fill(0));
  if (kind === 'buffer') kept.push(Buffer.alloc(10000, 1));
}, 10);
setTimeout(() => process.exit(), 80000);
"""
ONLY_MEMORY = {"fds": "off", "threads": "off", "processes": "off", "mappings": "off"}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    (folder / "Shop.java").write_text(JAVA)
    subprocess.run([require("javac"), "Shop.java"], cwd=folder, check=True)
    return str(folder)


def until(count, *names, column="heap_bytes"):
    """A client that ends the workload once each of these servers has that many values in this column."""
    code = f"""
        import csv
        def values(name):
            path = os.path.join(os.environ["HARNESS_ARTIFACTS"], "..", name + ".csv")
            return sum(bool(row["{column}"]) for row in csv.DictReader(open(path))) if os.path.exists(path) else 0
        while min(map(values, {names!r})) < {count}:
            time.sleep(0.1)
        """
    return {"name": "waiter", "command": cli.python(code), "checks": "off"}


def serve(folder, count, servers, column="heap_bytes", env=None):
    named = [{"name": name, "checks": ONLY_MEMORY, **settings} for name, settings in servers.items()]
    workload = {"servers": named, "clients": [until(count, *servers, column=column)]}
    (folder / "tmp").mkdir(exist_ok=True)
    run = cli.run(folder, workload, interval="0.1s", env={"TMPDIR": str(folder / "tmp"), **(env or {})})
    assert run.workload["ending"] == "completed", run.output
    assert not list((folder / "tmp").glob("harness-*"))
    return run


def node(code, *options):
    return [require("node"), *options, "-e", NODE + dedent(code)]


def notes(run, name):
    return " ".join(run.process(name)["notes"])


def test_a_jvm_fails_on_a_leak_that_resident_memory_cannot_show_and_passes_without(tmp_path, classes):
    script = tmp_path / "start.sh"
    options = "-Xms64m -Xmx64m -XX:+AlwaysPreTouch -XX:+UseSerialGC"
    script.write_text(f'#!/bin/sh\n{require("java")} {options} -cp {classes} Shop "$1"\n')
    script.chmod(0o755)
    theirs = {"env": {"JAVA_TOOL_OPTIONS": "-Dtheirs=kept"}, "ready": {"log": "ready"}, "stop": {"grace": "0.1s"}}
    run = serve(tmp_path, 16, {mode: {"command": f"./start.sh {mode}", **theirs} for mode in ("leak", "healthy")})

    assert [run.check("heap", "growth", name)["status"] for name in ("leak", "healthy")] == ["fail", "pass"]
    assert run.check("memory", "growth", "healthy")["status"] != "fail"
    assert run.log("leak").split("\n")[1:] == ["ready kept", ""]  # and no thread dump
    assert run.process("leak")["collections"]["count"] >= 14
    assert "forced collections, which took" in notes(run, "leak")


@pytest.mark.runtimes
def test_each_collector_gives_the_live_heap_and_the_memory_outside_it(tmp_path, classes):
    commands = {
        name.lower(): {
            "command": [
                require("java"),
                f"-XX:+Use{name}GC",
                "-Xms200m",
                "-Xmx200m",
                "-XX:+AlwaysPreTouch",
                "-cp",
                classes,
                "Shop",
                "healthy",
            ]
        }
        for name in ("G1", "Parallel", "Z")
    }
    run = serve(tmp_path, 2, commands)
    for name in commands:
        assert 0.3e6 < run.column("heap_bytes", name)[-1] < 10e6
        assert 1e6 < run.column("outside_heap_bytes", name)[-1] < 100e6 < run.column("memory_bytes", name)[-1]
        assert run.column("peak_bytes", name)[-1] < 320e6  # ZGC may map its heap three times


@pytest.mark.runtimes
def test_shenandoah_is_spared_a_long_pause_and_a_jvm_needs_no_command_for_its_code_cache(classes, monkeypatch):
    command = [require("java"), "-XX:+UseShenandoahGC", "-Xmx64m", "-cp", classes, "Shop", "healthy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as jvm:
        try:
            jvm.stdout.readline()
            assert "would pause it for too long" in JvmMeter(jvm.pid, longest_pause_s=1e-6).measure().why
            told, real = JvmMeter(jvm.pid, 2).measure(), Jvm.command
            # To this JVM the command is then unknown, as the real one is to Java 8.
            monkeypatch.setattr(Jvm, "command", lambda it, line, **how: real(it, line.replace("codecache", "x"), **how))
            assert JvmMeter(jvm.pid, 2).measure().outside == pytest.approx(told.outside, abs=1e6)
        finally:
            jvm.kill()


@pytest.mark.runtimes
def test_a_jvm_that_dumps_its_heap_at_each_full_collection_is_left_alone(tmp_path, classes):
    command = [require("java"), "-XX:+HeapDumpBeforeFullGC", "-Xmx64m", "-cp", classes, "Shop", "healthy"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as jvm:
        try:
            jvm.stdout.readline()
            assert "-XX:+HeapDumpBeforeFullGC" in JvmMeter(jvm.pid, 2).measure().why
        finally:
            jvm.kill()
    assert not list(tmp_path.iterdir())


def test_a_jvm_that_would_die_of_sigquit_or_refuses_costs_only_the_heap(tmp_path, classes):
    options = {
        "refuses": ["-XX:+DisableAttachMechanism"],
        "fragile": ["-Xrs", "-XX:+DisableAttachMechanism", "-XX:-UsePerfData", "@hidden"],
    }
    (tmp_path / "hidden").write_text(" ".join(options["fragile"][:-1]))
    del options["fragile"][:-1]
    servers = {
        name: {"command": [require("java"), *each, "-cp", classes, "Shop", "leak"]} for name, each in options.items()
    }
    run = serve(tmp_path, 5, servers, column="unseen_heap_bytes")

    assert "-XX:+DisableAttachMechanism" in notes(run, "refuses")
    for name in servers:
        assert run.log(name) == "ready null\n"
        assert "was not seen" in notes(run, name)
        assert not run.column("heap_bytes", name)


def test_node_fails_on_its_heap_and_its_buffers_also_in_a_worker_thread_of_a_cluster(tmp_path):
    (tmp_path / "theirs.js").write_text("console.log('theirs', typeof gc)")
    (tmp_path / "cluster.js").write_text(
        NODE
        + dedent("""
        const cluster = require('cluster'), threads = require('worker_threads');
        if (!threads.isMainThread) shop('heap');
        else if (cluster.isPrimary) cluster.fork();
        else new threads.Worker(__filename);
        """)
    )
    servers = {
        "healthy": {
            "command": node("shop(); setTimeout(() => console.log(require('vm').runInNewContext('typeof gc')), 3000)")
        },
        "buffers": {"command": node("shop('buffer')")},
        "cluster": {"command": [require("node"), "cluster.js"]},
    }
    run = serve(tmp_path, 16, servers, env={"NODE_OPTIONS": "--require ./theirs.js"})

    assert [run.check("heap", "growth", name)["status"] for name in servers] == ["pass", "fail", "fail"]
    assert run.check("heap", "growth", "cluster")["member"].startswith("node cluster.js (")
    cli.harness("analyze", run.folder / run.process("cluster")["samples"], "--out", tmp_path / "again")
    assert (
        cli.Run(tmp_path / "again").check("heap", "growth")["member"]
        == run.check("heap", "growth", "cluster")["member"]
    )
    assert "Live heap of node cluster.js (" in (run.folder / "index.html").read_text()
    assert run.log("healthy") == "theirs undefined\nundefined\n"


@pytest.mark.runtimes
def test_node_behind_npm_is_seen_unless_its_script_drops_the_hook(tmp_path):
    (tmp_path / "shop.js").write_text(NODE + "kept.push(new Array(5e6).fill(0.5)); shop()")
    scripts = {"start": "node shop.js", "dropped": "NODE_OPTIONS=--no-warnings node shop.js"}
    (tmp_path / "package.json").write_text(json.dumps({"scripts": scripts}))
    quiet = {"env": {"NPM_CONFIG_UPDATE_NOTIFIER": "false"}, "stop": {"grace": "0.1s"}}
    run = serve(tmp_path, 5, {name: {"command": [require("npm"), "run", name], **quiet} for name in scripts})

    assert run.column("heap_bytes", "start")[-1] > 40e6
    assert "was not seen" not in notes(run, "start")
    assert "Let its start script add to NODE_OPTIONS" in notes(run, "dropped")
    assert [check for check in run.process("dropped")["checks"] if check["resource"] == "heap"] == []


def permission_flag():
    usage = subprocess.run([require("node"), "--help"], capture_output=True, text=True).stdout
    return "--experimental-permission" if "--experimental-permission " in usage.replace(",", " ") else "--permission"


def test_a_node_that_may_read_only_the_preloaded_file_starts(tmp_path):
    """A recent Node allows that file without its being named."""
    mailbox = Mailbox(tmp_path / "hook")
    mailbox.hook_node(INJECTED / "live_heap.cjs")
    options = mailbox.hook.env["NODE_OPTIONS"]
    command = [require("node"), permission_flag(), f"--allow-fs-read={options.split()[1]}", "-p", "6 * 7"]
    assert subprocess.run(command, env={"NODE_OPTIONS": options}, capture_output=True, text=True).stdout == "42\n"


def test_a_node_that_may_not_read_the_hook_runs_without_it(tmp_path):
    (tmp_path / "shop.js").write_text(NODE + "shop()")
    direct = [require("node"), permission_flag(), f"--allow-fs-read={tmp_path}/shop.js", f"{tmp_path}/shop.js"]
    (tmp_path / "inner.sh").write_text(f"exec {' '.join(direct)}\n")
    (tmp_path / "start.sh").write_text("exec sh inner.sh\n")
    run = serve(tmp_path, 4, {"direct": {"command": direct}, "hidden": {"command": "sh start.sh"}}, "unseen_heap_bytes")
    assert "permission model" in notes(run, "direct")
    assert "was not seen" in notes(run, "hidden")


@pytest.mark.runtimes
def test_node_workers_that_leak_until_they_are_replaced_fail(tmp_path):
    code = """
        const cluster = require('cluster');
        if (cluster.isPrimary) cluster.on('exit', () => cluster.fork()).fork();
        else shop('heap'), setTimeout(() => process.exit(), 9000);
        """
    (tmp_path / "cluster.js").write_text(NODE + dedent(code))
    run = serve(tmp_path, 45, {"server": {"command": [require("node"), "cluster.js"]}})
    assert run.process()["status"] == "fail", run.output


@pytest.mark.runtimes
def test_a_heap_that_would_take_long_to_collect_is_left_alone(tmp_path):
    code = "for (let n = 0; n < 190; n++) kept.push(new Array(1e6).fill(0.5)); console.log('ready'); shop()"
    server = {"command": node(code, "--max-old-space-size=2500"), "ready": {"log": "ready"}}
    run = serve(tmp_path, 14, {"server": server}, column="unseen_heap_bytes")
    assert run.process()["collections"] is None
    assert "would pause it for too long" in notes(run, "server")


def test_a_written_peak_keeps_collections_off_and_gives_no_pass_if_the_workload_cannot_go_on(tmp_path):
    limited = {"command": node("shop()"), "checks": {"memory": {"peak": "1GB"}}}
    run = serve(tmp_path, 12, {"auto": limited, "on": {**limited, "heap": "on"}}, column="unseen_heap_bytes")

    assert run.process("auto")["collections"] is None and run.column("heap_bytes", "on")
    assert "`heap: on`" in notes(run, "auto") and run.process("auto")["status"] != "pass"


@pytest.mark.runtimes
def test_python_shows_a_leak_inside_the_room_that_its_start_left(tmp_path):
    code = """
        import time
        pins, kept = [f"{number:0150}" for number in range(400_000)][::50], []
        print("ready")
        for _ in range(8000):
            kept += [f"{number:0150}" for number in range(30)]
            time.sleep(0.01)
        """
    server = {"command": ["${{ python }}", "-c", dedent(code)], "ready": {"log": "ready"}, "heap": "on"}
    run = serve(tmp_path, 18, {"server": server})

    heap, memory = run.column("heap_bytes"), run.column("memory_bytes")
    assert run.check("heap", "growth")["status"] == "fail"
    assert memory[-1] - memory[len(memory) // 3] < (heap[-1] - heap[len(heap) // 3]) / 4
    assert run.process()["collections"] is None


@pytest.mark.runtimes
def test_watching_a_running_jvm_forces_nothing_unless_asked(tmp_path, classes):
    with subprocess.Popen([require("java"), "-cp", classes, "Shop", "healthy"], stdout=subprocess.PIPE) as jvm:
        try:
            jvm.stdout.readline()
            watch = ["watch", "--pid", jvm.pid, "--duration", "3s", "--interval", "0.1s"]
            unasked = cli.harness(*watch, "--out", tmp_path / "unasked")
            assert not os.path.exists(f"/tmp/.java_pid{jvm.pid}")
            cli.harness(*watch, "--heap", "on", "--out", tmp_path / "asked")
            assert jvm.poll() is None
        finally:
            jvm.terminate()
    assert "`--heap on` does that" in " ".join((unasked.stdout + unasked.stderr).split())
    assert cli.Run(tmp_path / "asked").column("heap_bytes")


@pytest.mark.runtimes
def test_goroutines_are_counted_and_a_wrong_address_is_named(tmp_path, go_twin):
    def twin(port, path):
        env, url = {"PPROF_PORT": port}, f"http://127.0.0.1:{port}"
        return {"command": [go_twin, "leak", "80", "goroutine"], "env": env, "pprof": url + path}

    servers = [
        {"name": "right", **twin("${{ ports.a }}", "/debug/pprof/")},
        {"name": "wrong", **twin("${{ ports.b }}", "/nothing")},
    ]
    run = cli.run(tmp_path, {"servers": servers, "clients": [until(16, "right", column="goroutines")]})
    assert run.check("goroutines", "growth", "right")["status"] == "fail"
    assert "Not Found). Check `pprof:`" in notes(run, "wrong")


def test_the_young_regions_of_a_recent_g1_are_not_taken_for_tenured():
    """In the form that JDK 26 prints."""
    layout = (
        " garbage-first heap   total reserved 8388608K, committed 3145728K, used 2199552K [0x600000000, 0x800000000)\n"
        "  region size 4M, 500 eden (2000M), 12 survivor (48M), 25 old (100M), 0 humongous (0B), 231 free (924M)\n"
    )
    assert tenured_bytes(layout) == 100 * 2**20
