"""What OOMObserver does without PyTorch. The rest is in tests/systems."""

import subprocess
import sys

import pytest

from harness.integrations.torch import OOMObserver

FILL_THE_ADDRESS_SPACE = """
import psutil, resource
from harness.integrations.torch import OOMObserver
def hoard():
    kept = []
    while True:
        kept.append(bytes(100_000))
with OOMObserver("traces"):
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100_000_000,) * 2)
    hoard()
"""


def test_a_real_memory_error_leaves_a_summary_and_goes_on(tmp_path):
    done = subprocess.run([sys.executable, "-c", FILL_THE_ADDRESS_SPACE], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.strip().endswith("MemoryError")
    assert "in hoard" in (tmp_path / "traces/rank0_oom_summary.txt").read_text()


def test_other_errors_leave_nothing(tmp_path):
    with pytest.raises(RuntimeError, match="shapes"), OOMObserver(tmp_path / "traces"):
        raise RuntimeError("shapes differ")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("prefix", ["memory://oom/run", "memory://oom/run/", "memory://oom/run//"])
def test_an_upload_has_one_slash_before_the_name_and_a_wrapped_error_counts(tmp_path, prefix):
    store = pytest.importorskip("fsspec").filesystem("memory").store
    with pytest.raises(ValueError, match="step"), OOMObserver(tmp_path, upload=prefix):
        raise ValueError("step failed") from MemoryError()
    assert store.pop("/oom/run/rank0_oom_summary.txt")
