"""A run in which every text that a user controls would be markup, if it were let."""

from harness.model.finding import Finding
from harness.model.record import Commit, TaskKind
from tests.support.results import process, run, workload

TEXT = (
    '<img src=x onerror="alert(1)"></pre></svg>]]> | `tick` *star* [link](https://example.org) $x$ {{ 7 * 7 }}'
    " \x1b[31m\x00\udc80 é =?utf-8?q?a=0D=0ABcc:_x?=\r\n::error::forged ##[error]forged\n``` %0A"
)


def awkward_run():
    finding = Finding(resource="memory", where=TEXT, owner=TEXT, amount=1, source_line=TEXT, native_frame=TEXT)
    failing = process(TEXT, "fail", findings=[finding], command=TEXT, notes=[TEXT])
    failing.checks[1] = failing.checks[1].replace(message=TEXT)
    broken = process("broken", error=TEXT, log_tail=TEXT, log="javascript:alert(1)")
    task = TaskKind(name=TEXT, count=1, max_bytes=1, max_rise_bytes=1, mean_rise_bytes=1)
    skipped = workload("skipped", "skipped").replace(reason=TEXT)
    return run(
        workload(TEXT, "fail", processes=[failing], artifacts=[TEXT, "../outside", "//host/file"], tasks=[task]),
        workload("::error::name", "error", processes=[broken], reason=TEXT, description=TEXT, notes=[TEXT]),
        skipped,
        name=TEXT,
        cadence=TEXT,
        description=TEXT,
        command=TEXT,
        notes=[TEXT],
        vars={"v": TEXT},
        ci_url="javascript:alert(1)",
        commit=Commit(sha="abc", subject=TEXT, branch=TEXT, repository_url="javascript:alert(1)//"),
    )
