"""The `harness` command within the test's process, for commands that only read and write files."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from harness.cli.main import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def invoke(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", ["harness", *map(str, arguments)]),
        patch.dict("os.environ", GITHUB_ACTIONS=""),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    assert "Traceback" not in err.getvalue().replace("| Traceback", ""), err.getvalue()
    return Outcome(stop.value.code, out.getvalue(), err.getvalue())
