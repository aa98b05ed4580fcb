"""The harness's side of a load from an OpenAPI spec. Any answer is work, so it tells what was really tested."""

from collections import defaultdict
from collections.abc import Iterator

from harness.load.curl import curl_line
from harness.load.openapi import is_success
from harness.load.order import Counts, Tally
from harness.model.record import RequestKind
from harness.model.template import Template
from harness.model.work import HttpRequest
from harness.runner.latencies import Latencies
from harness.runner.load import LoadCounter, commonest
from harness.runner.work import too_many_failed
from harness.text.printing import clip, listing
from harness.text.units import plural

_NEARLY_ALL = 0.8  # of the operations
_PATIENCE_S = 3.0
_MOST_SHOWN = 3
# The server looked at the request and found fault with it, as we meant it to.
_PROVOKED = ("400", "404", "405", "406", "409", "410", "412", "413", "414", "415", "422", "nothing to delete")


class OperationCounter(LoadCounter):
    _left_out: dict[str, str] | None = None  # until the spec has been read

    def _add(self, tally: Tally) -> None:
        if tally.requests is not None:
            self._take_requests(tally)
        super()._add(tally)
        for index, counts in tally.kinds.items():
            self._latest[index] = list(counts.statuses) or self._latest.get(index, [])
            if any(status[0] == "5" or status == "no answer" for status in counts.statuses):
                self._broke.setdefault(self.order.requests[index].name, curl_line(self.order.requests[index]))
        if self._left_out is None or len(self._latest) < len(self._kinds) or not self._refusal():
            self._accepted_at = self._elapsed_s
        elif self._elapsed_s > self._accepted_at + _PATIENCE_S and not (self._http.steered_keys or self._http.focus):
            self._gave_up = self._refusal()

    def _take_requests(self, tally: Tally) -> None:
        assert tally.requests is not None
        known = {kind[0].name: kind for kind in self._kinds} if self._left_out is not None else {}
        for name in {each.name for each in tally.requests} - known.keys():
            known[name] = HttpRequest(name, Template(()), label=name), Counts(), Latencies()
        self._broke: dict[str, str | None] = self._broke if self._left_out is not None else {}  # by operation: a case
        self._latest: dict[int, list[str]] = {}  # the statuses of each case
        self._kinds, self._left_out = [known[each.name] for each in tally.requests], tally.left_out
        self.order.requests[:] = tally.requests

    def _refusal(self) -> str | None:
        """Going by the latest answers, since a login may expire."""
        statuses = defaultdict(set)
        for index, latest in self._latest.items():
            statuses[self._kinds[index][0].name].update(latest)
        failing = [own for own in statuses.values() if not any(map(is_success, own))]
        refusals = [refusal for own in failing if (refusal := sorted(own.difference(_PROVOKED)))]
        if len(failing) < len(statuses) and len(refusals) < _NEARLY_ALL * len(statuses):
            return None
        told = [status for own in refusals or failing for status in own]
        status = max(told, key=told.count, default="no answer")
        remedy = "Check that the url has the API's base path, that its data is there, and the server's log"
        if status in ("401", "403") or status[0] == "3":
            remedy = "Add a `login:`, or a header that authorizes it, which lasts for the whole run"
        elif status == "429":
            remedy = "Lower `rate`, or turn the server's limit off"
        refused = f"{len(refusals or failing):,} of its {plural(len(statuses), 'operation')}"
        return f"did not test the API: {refused} were refused, most often with {status}. {remedy}"

    def problem(self) -> str | None:
        with self._lock:
            whole = self._whole()
            if self._gave_up:
                return self._gave_up + commonest(whole) * self._gave_up.startswith("gave up")
            if excess := too_many_failed(whole.done, whole.failed, self._http.max_failed):
                return excess + commonest(whole)
            if self._left_out is None or not all(counts.done + counts.failed for _, counts, _ in self._kinds):
                return "did not send every operation after its warm-up. Run for longer, or raise `count` or `rate`"
            return None if any(map(is_success, whole.statuses)) else self._refusal()

    def requests(self) -> list[RequestKind]:
        if self._left_out is None:
            return []
        sent = [each.replace(server_error=self._broke.get(each.name)) for each in super().requests()]
        rest = [
            RequestKind(name=name, client=self._plan.name, done=0, left_out=why) for name, why in self._left_out.items()
        ]
        return sorted(sent, key=lambda each: (not each.server_error, each.name.split()[::-1])) + rest

    def notes(self) -> list[str]:
        return [*self._coverage(), *super().notes()[:_MOST_SHOWN]] if self._left_out is not None else []

    def _coverage(self) -> Iterator[str]:
        kinds, left_out = self.requests(), defaultdict(list)
        reached = [each for each in kinds if each.done]
        for each in (each for each in kinds if each.left_out):
            left_out[clip(each.left_out or "", 150)].append(each.name)
        never = [each.name for each in reached if not any(map(is_success, each.statuses))]
        yield (
            f"It reached {len(reached):,} of {plural(len(kinds), 'operation')}."
            + f" {len(never):,} never succeeded: {listing(never)}." * bool(never)
            + "".join(
                f" {len(names):,} left out ({why}): {listing(names, 4)}." for why, names in list(left_out.items())[:5]
            )
        )
        if made := sum(each.statuses.get("201", 0) for each in kinds if not each.name.startswith("DELETE ")):
            yield (
                f"{plural(made, 'request')} created something. A server that holds or caches its data grows with it, "
                "unless `exclude` leaves those operations out."
            )
        broke = [each for each in kinds if each.server_error]
        for each in broke[:_MOST_SHOWN]:
            errors = [
                f"{status} ({plural(n, 'time')})"
                for status, n in each.statuses.items()
                if status[0] == "5" or status == "no answer"
            ]
            yield f"{each.name} gave {listing(errors)}, as to: {clip(each.server_error or '', 500)}"
        if rest := [each.name for each in broke[_MOST_SHOWN:]]:
            yield f"So did {listing(rest)}. Their requests are in result.json."
