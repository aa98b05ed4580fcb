"""What the harness's own clients sent, and how it was answered."""

from collections.abc import Iterator

from harness.model.record import RequestKind
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.verdict import CheckResult
from harness.text.printing import clip, listing
from harness.text.units import format_latency, plural

COLUMNS = ("Request", "Done", "Hung up", "Failed", "Statuses", "Median", "95th", "99th")


def coverage(workload: WorkloadResult) -> str | None:
    done, hung_up = _totals(workload)
    if not done or workload.connections is None:
        return None
    rude = f"{hung_up:,} of them hung up" if hung_up else "none of them hung up"
    return f"{plural(done, 'request')} on {plural(workload.connections, 'connection')}, {rude}"


def by_other_measures(workload: WorkloadResult, process: ProcessResult, check: CheckResult) -> str | None:
    """A leak in only some of the requests is larger than its rate by the request."""
    done, hung_up = _totals(workload)
    if not (check.rate_per_request and workload.connections and process.work and process.work.done == done):
        return None
    done = workload.done_before_calm or done
    counts = {"a connection": workload.connections, "a hang-up": hung_up}
    amounts = [
        f"{check.signal.amount(check.rate_per_request * done / count)} {each}"
        for each, count in counts.items()
        if 0 < count < 0.9 * done
    ]
    text = f"If only some requests cause it, that is {listing(amounts, conjunction='or')}."
    return f"{text} --diagnose tells which." if amounts else None


def _totals(workload: WorkloadResult) -> tuple[int, int]:
    return sum(kind.done for kind in workload.requests), sum(kind.hung_up for kind in workload.requests)


def name_of(kind: RequestKind, workload: WorkloadResult) -> str:
    is_ambiguous = sum(each.name == kind.name for each in workload.requests) > 1
    return clip(f"{kind.client}: {kind.name}" if is_ambiguous and kind.client else kind.name, 80)


def rows(workload: WorkloadResult) -> Iterator[tuple[str, ...]]:
    for kind in (kind for kind in workload.requests if not kind.left_out):
        statuses = ", ".join(f"{status}: {count:,}" for status, count in kind.statuses.items())
        times = [format_latency(seconds) for _, seconds in kind.latency_s] if kind.latency_s else [""] * 3
        yield name_of(kind, workload), f"{kind.done:,}", f"{kind.hung_up:,}", f"{kind.failed:,}", statuses, *times
