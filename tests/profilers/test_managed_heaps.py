"""Heap snapshots of a real Node, and heap dumps of a real JVM."""

import os
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from harness.model.runtime import Runtime
from harness.profilers.jvm import JvmHeap
from harness.profilers.profile import Keeping
from harness.profilers.v8 import V8
from tests.support.profiling import STEPPED_NODE, SteppedWindow, case_for, launch_env
from tests.support.tools import require

NODE = """
const bus = new (require('events'))().setMaxListeners(0);
const audit = new Map(), full = new Map(), weak = new WeakSet(), users = { alice_smith: { history: [] } };
users[['bob', 'jones'].join('')] = { history: [] };
class Receipt { constructor(number) { this.lines = new Array(200).fill(number); } }
function work(number) {
  const receipt = new Receipt(number), page = new Array(200).fill(number);
  audit.set(`token-${number}`, receipt);
  weak.add(receipt);
  bus.on('change', function refresh() { return page; });
  Object.values(users)[1].history.push(new Array(200).fill(number));
  full.set(number, new Receipt(number));
  full.delete(number - 90);
}
"""
JAVA = """
import java.util.*;
import java.util.concurrent.*;
public class Shop {
    record Receipt(byte[] body) {}
    static class Service { final Queue<Receipt> pending = new ConcurrentLinkedQueue<>(); }
    static final Map<String, Service> SERVICES = new HashMap<>(Map.of("secret-name", new Service()));
    static final Map<Integer, byte[]> PLAIN = new TreeMap<>(), FULL = new HashMap<>();
    static final Set<Object> WEAK = Collections.newSetFromMap(new WeakHashMap<>());
    public static void main(String[] arguments) throws Exception {
        for (int number = 0; System.in.read() > 0; System.out.println()) {
            for (int count = 0; count < 100; count++, number++) {
                Receipt receipt = new Receipt(new byte[3000]);
                SERVICES.get("secret-name").pending.add(receipt);
                WEAK.add(receipt);
                PLAIN.put(number, new byte[2000]);
                FULL.put(number, new byte[9000]);
                FULL.remove(number - 90);
            }
        }
    }
}
"""


def capture(tmp_path, kind, runtime, command):
    profiler = kind(case := case_for(tmp_path, runtime), tmp_path / "profiler")
    env = {**os.environ, **launch_env(profiler, case)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        try:
            profiler.observe(SteppedWindow(0, 0, lambda: [program.pid], {}, nullcontext, program=program))
        finally:
            program.terminate()
    for reader in profiler.readers():
        subprocess.run(reader, check=True)
    return profiler.collect()


def test_node_names_variables_and_no_keys(tmp_path):
    (tmp_path / "shop.js").write_text(NODE + STEPPED_NODE)
    holders = {each.path: each for each in capture(tmp_path, V8, Runtime.NODE, [require("node"), "shop.js"]).holders}

    assert set(holders) == {f"{path} in shop.js" for path in ("audit", "bus._events.change", "users[*].history")}
    audit = holders["audit in shop.js"]
    assert (audit.type, audit.entries, audit.contents[0]) == ("Map", 200, "Receipt")
    assert holders["bus._events.change in shop.js"].contents[0] == "function refresh"


@pytest.mark.slow
def test_what_hangs_on_a_key_belongs_to_the_module_of_its_weak_map(tmp_path):
    (tmp_path / "lib.js").write_text(
        "const watchers = new WeakMap();\n"
        "module.exports = (key, each) => (watchers.get(key) || watchers.set(key, []).get(key)).push(each);"
    )
    code = "const watch = require('./lib'), store = {};\nfunction work(n) { watch(store, new Array(99).fill(n)); }"
    (tmp_path / "shop.js").write_text(code + STEPPED_NODE)
    holders = capture(tmp_path, V8, Runtime.NODE, [require("node"), "shop.js"]).holders
    assert holders[0].path == "watchers[*] in lib.js"


def test_node_declines_a_heap_past_its_bound_and_still_samples(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.profilers.v8._LARGEST_HEAP_BYTES", 1_000_000)
    (tmp_path / "shop.js").write_text(NODE + STEPPED_NODE)
    seen = capture(tmp_path, V8, Runtime.NODE, [require("node"), "shop.js"])
    assert seen.holders is None and "snapshots end at 1 MB" in seen.remarks[0]
    assert "Receipt" in {stack.frames[0].function for stack in seen.profiles[0].stacks if stack.frames}


@pytest.mark.parametrize("collector", ["G1", pytest.param("Z", marks=pytest.mark.runtimes)])
def test_a_jvm_names_fields_then_classes(tmp_path, collector):
    (tmp_path / "Shop.java").write_text(JAVA)
    subprocess.run([require("javac"), "Shop.java"], cwd=tmp_path, check=True)
    holders = capture(tmp_path, JvmHeap, Runtime.JVM, [require("java"), f"-XX:+Use{collector}GC", "Shop"]).holders

    fields = [(each.path, each.type, each.entries) for each in holders if each.keeping is Keeping.REFERENCE]
    assert fields == [("Shop.SERVICES[*].pending", "ConcurrentLinkedQueue", 200), ("Shop.PLAIN", "TreeMap", 200)]
    assert holders[0].contents == ("Shop$Receipt", "byte[]")
    assert "secret" not in repr(holders)


def test_node_asks_a_cache_for_its_bound_and_names_timers_and_the_defining_script(tmp_path):
    (tmp_path / "store.js").write_text(
        "const sessions = new Map();\nmodule.exports = { sessions, size: () => sessions.size };"
    )
    code = """
        const { sessions } = require('./store');
        class LRUCache {  // as lru-cache has it
          #m = 5000; #k = new Map(); #v = [];
          get max() { return this.#m; }
          get size() { return this.#k.size; }
          set(key, value) { this.#k.set(key, this.#v.push(value)); }
        }
        const pages = new LRUCache(), page = (number) => new Array(200).fill(number);
        function work(number) {
          const kept = page(number);
          pages.set(`page ${number}`, page(number));
          sessions.set(number, page(number));
          setTimeout(function expire() { return kept; }, 3e6);
        }
        """
    (tmp_path / "shop.js").write_text(code + STEPPED_NODE)
    holders = {each.path: each for each in capture(tmp_path, V8, Runtime.NODE, [require("node"), "shop.js"]).holders}
    assert {path: (each.bound, each.classic, each.opaque) for path, each in holders.items()} == {
        "pages in shop.js": ((300, 5000, 200), None, ""),
        "sessions in store.js": (None, None, ""),
        "Node's active timers": (None, "timers", ""),
    }
    assert holders["Node's active timers"].contents[0] == "function expire"


@pytest.mark.runtimes
def test_a_jvm_names_what_pins_its_class_loaders_and_the_bound_of_a_cache(tmp_path):
    jar = "/usr/share/java/caffeine.jar"
    if not os.path.exists(jar):
        pytest.skip("it needs Debian's libcaffeine-java")
    code = """
        import com.github.benmanes.caffeine.cache.*;
        import java.net.*;
        public class Shop {
            static final Cache<Integer, byte[]> PAGES =
                Caffeine.newBuilder().maximumSize(9000).executor(Runnable::run).build();
            public static void main(String[] arguments) throws Exception {
                URL[] path = {new java.io.File("plugin/").toURI().toURL()};
                for (int number = 0; System.in.read() > 0; System.out.println()) {
                    for (int count = 0; count < 100; count++) {
                        new URLClassLoader(path, null).loadClass("Plugin").getConstructor().newInstance();
                        PAGES.put(number++, new byte[5000]);
                    }
                }
            }
        }
        """
    (tmp_path / "Shop.java").write_text(code)
    plugin = Path(__file__).parents[2] / "benchmarks/twins/why/plugin/Plugin.java"
    subprocess.run([require("javac"), "-d", "plugin", plugin], cwd=tmp_path, check=True)
    subprocess.run(["javac", "-cp", jar, "Shop.java"], cwd=tmp_path, check=True)
    holders = capture(tmp_path, JvmHeap, Runtime.JVM, [require("java"), "-cp", f"{jar}:.", "Shop"]).holders
    loaders, pages = (each for each in holders if each.keeping is Keeping.REFERENCE)
    assert (loaders.classic, loaders.entries) == ("class loaders", 200)
    assert "rootLogger" in loaders.path and loaders.path.endswith(".handlers")
    assert (pages.path, pages.bound) == ("Shop.PAGES", (300, 9000, 200))
