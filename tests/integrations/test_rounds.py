import asyncio
import csv
import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

import harness
from tests.support import cli


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def run_script(folder, code):
    subprocess.run([sys.executable, "-c", dedent(code)], cwd=folder, check=True, timeout=cli.PATIENCE_S)


def test_each_call_adds_a_row_and_keeps_its_value_or_exception(tmp_path):
    @harness.track(tmp_path / "rounds.csv")
    def divide(number):
        return 6 / number

    assert divide(2) == 3
    with pytest.raises(ZeroDivisionError):
        divide(0)
    first, second = rows(tmp_path / "rounds.csv")
    assert (first["round"], second["round"], first["origin"]) == ("1", "2", f"divide ({os.getpid()})")
    assert 0 < int(first["memory_bytes"]) < int(first["rss_bytes"]) < int(first["machine_memory_bytes"])
    assert divide.__name__ == "divide"


def test_an_async_function_is_measured_when_it_has_run(tmp_path):
    @harness.track(tmp_path / "rounds.csv")
    async def step():
        await asyncio.sleep(0)
        return (tmp_path / "rounds.csv").exists()

    assert asyncio.run(step()) is False
    assert len(rows(tmp_path / "rounds.csv")) == 1


def test_blocks_count_on_from_each_other_and_an_origin_stays_text(tmp_path):
    for _ in range(3):
        with harness.track(tmp_path / "rounds.csv", origin='=1+1,"x"'):
            pass
    assert [(row["round"], row["origin"]) for row in rows(tmp_path / "rounds.csv")] == [
        (number, '\'=1+1,"x"') for number in "123"
    ]


def test_threads_and_forks_lose_no_row(tmp_path):
    run_script(
        tmp_path,
        """
        import os, threading, harness
        step = harness.track("rounds.csv")(lambda: None)
        def work():
            for _ in range(50):
                step()
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for _ in range(3):
            if os.fork() == 0:
                work()
                os._exit(0)
        for thread in threads:
            thread.join()
        for _ in range(3):
            os.wait()
        """,
    )
    by_process = {}
    for row in rows(tmp_path / "rounds.csv"):
        by_process.setdefault(row["pid"], []).append(int(row["round"]))
    assert sorted(by_process.values()) == [list(range(1, 51))] * 3 + [list(range(1, 201))]


def test_a_fork_while_another_thread_loads_nvml_does_not_hang(tmp_path):
    (tmp_path / "pynvml.py").write_text("import __main__\n__main__.loading.set()\n__main__.forking.wait()\n")
    run_script(
        tmp_path,
        """
        import os, signal, sys, threading, harness
        step = harness.track("rounds.csv")(lambda: None)
        loading, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)
        threading.Thread(target=step).start()
        loading.wait()
        if os.fork() == 0:
            signal.alarm(30)
            step()
            os._exit(0)
        sys.exit(os.wait()[1])
        """,
    )
    assert len(rows(tmp_path / "rounds.csv")) == 2


def test_a_file_that_holds_something_else_is_left_alone_and_the_program_goes_on(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text("precious\n")
    with pytest.warns(RuntimeWarning, match="other columns"):
        assert harness.track(path)(lambda: 7)() == 7
    assert path.read_text() == "precious\n"


def test_misuse_says_what_to_write():
    with pytest.raises(TypeError, match=r"rounds\.csv"):
        harness.track(lambda: None)
    with pytest.raises(TypeError, match="generator"):
        harness.track("unused.csv")(lambda: (yield))


def test_analyze_gives_a_tracked_leak_its_rate_by_the_round(tmp_path):
    run_script(
        tmp_path,
        """
        import os, harness
        kept = []
        for _ in range(40):
            with harness.track("rounds.csv"):
                kept.append(os.urandom(500_000))
        """,
    )
    done = cli.harness("analyze", "rounds.csv", "--json", cwd=tmp_path)
    check = json.loads(done.stdout)["workloads"][0]["processes"][0]["checks"][0]
    assert (done.returncode, check["status"], check["per"]) == (1, "fail", "round")
    assert check["value"] == pytest.approx(500_000, rel=0.05)


def test_importing_and_tracking_load_nothing_heavy(tmp_path):
    run_script(
        tmp_path,
        """
        import sys, harness
        assert [name for name in sys.modules if name.startswith("harness.")] == []
        harness.track("rounds.csv")(lambda: None)()
        assert not {"numpy", "PIL", "pydantic", "click"} & set(sys.modules)
        """,
    )
