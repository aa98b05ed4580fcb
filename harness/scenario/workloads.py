"""One workload of a scenario, as the plans of its matrix."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.model.errors import ScenarioError
from harness.model.plan import Duration, ProcessPlan, Rounds, WorkloadPlan
from harness.model.record import Control
from harness.model.template import Template
from harness.scenario import limits
from harness.scenario.checks import ChecksSpec, Layer
from harness.scenario.fields import OFF, validate
from harness.scenario.known import plan_known
from harness.scenario.nodes import Items, Node, Table, Text
from harness.scenario.pitfalls import pitfalls, swallowed_by_warmup
from harness.scenario.processes import plan_env, plan_replicas, plan_steps
from harness.scenario.scope import NAME, Scope
from harness.scenario.spec import WorkloadSpec
from harness.text.advice import suggest
from harness.text.names import names_check


@dataclass(frozen=True)
class Surroundings:
    """What a workload takes from its scenario and from the command line."""

    checks: list[ChecksSpec | None]
    interval_s: float
    is_selected: Callable[[str], bool]


def plan_matrix(node: Node, scope: Scope, around: Surroundings) -> Iterator[tuple[str | None, WorkloadPlan | None]]:
    """Each combination's name and plan, as far as mistakes allow."""
    for values in _combinations(node, scope):
        inner = replace(scope.add({f"matrix.{key}": value for key, value in values.items()}), used=set())
        name = _peek(node, "name", inner)
        if name and values:
            name += f"[{','.join(repr(inner.template(value)) for value in values.values())}]"
        skipped = (_peek(node, "skip", inner) or "off").lower() not in OFF
        inner = replace(inner, needs_env=not skipped and around.is_selected(name or ""))
        rounds = node.get("rounds") if isinstance(node, Table) else None
        count = rounds.get("count") if isinstance(rounds, Table) else rounds
        if isinstance(count, Text):
            inner = inner.add({"rounds": count})
        spec = validate(WorkloadSpec, node, inner)
        yield name, _plan(spec, name or spec.name, inner, around) if spec else None


def _peek(node: Node, key: str, scope: Scope) -> str | None:
    """A value that is needed before validation, which will report its mistakes."""
    value = node.get(key) if isinstance(node, Table) else None
    template = replace(scope, mistakes=[]).known(value) if isinstance(value, Text) else None
    return None if template is None else repr(template).replace("\xa0", " ").strip()


def _combinations(node: Node, scope: Scope) -> Iterator[dict[str, Text]]:
    matrix = node.get("matrix") if isinstance(node, Table) else None
    axes: dict[str, list[Text]] = {}
    for key, values in matrix.items() if isinstance(matrix, Table) else ():
        axes[key] = [value for value in (values if isinstance(values, Items) else [values]) if isinstance(value, Text)]
        if not NAME.fullmatch(key):
            scope.report(values, f'"{key}" cannot name a matrix key; use letters, digits, _ and -')
        if not axes[key] or not all(value.isprintable() for value in axes[key]):
            scope.report(values, f'matrix key "{key}" needs a list of one-line values, as in [http, grpc]')
    size = math.prod(map(len, axes.values()))
    if matrix is not None and size > limits.MATRIX_SIZE:
        limit = f"the limit of {limits.MATRIX_SIZE:,}"
        raise ScenarioError([matrix.mistake(f"the matrix has {size:,} combinations, over {limit}; use fewer values")])
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _plan(spec: WorkloadSpec, name: str, scope: Scope, around: Surroundings) -> WorkloadPlan:
    layers: list[Layer] = [("scenario", checks) for checks in around.checks]
    layers.append(("workload", spec.checks))
    client_scope = scope.add({"round": None}) if spec.rounds and not spec.rounds.marker else scope
    groups = [(server.at("name"), plan_replicas(server, layers, scope)) for server in spec.servers]
    groups += [(client.at("name"), plan_replicas(client, layers, client_scope)) for client in spec.clients]
    processes: dict[str, ProcessPlan] = {}
    for place, replicas in groups:
        for process in replicas:
            if process.name in processes:
                scope.report(place, f'two processes of this workload are named "{process.name}"; rename one')
            processes[process.name] = process
    plan = WorkloadPlan(
        name=name,
        servers=tuple(process for process in processes.values() if process.role == "server"),
        clients=tuple(process for process in processes.values() if process.role == "client"),
        interval_s=around.interval_s,
        duration=Duration(spec.duration.min, spec.duration.max, spec.duration.is_range) if spec.duration else None,
        rounds=_rounds(spec, list(processes), scope),
        setup=plan_steps(spec.setup, scope),
        teardown=plan_steps(spec.teardown, scope),
        env=plan_env(spec.env, scope),
        timeout_s=spec.timeout,
        abort_above_bytes=spec.abort_above,
        control=_control(spec, list(processes.values()), scope),
        skip=spec.skip or None,
        description=spec.description,
        owner=tuple(spec.owner),
        folder=Path(spec.at().file).absolute().parent,
    )
    _check_ending(spec, scope)
    if spec.rounds and not spec.rounds.marker:
        for client in [client for client in spec.clients if client.sampler == "massif"]:
            scope.report(client.at("sampler"), "massif follows one run of a program; give the rounds a marker")
    _check_limits_by_the_round(spec, plan, scope)
    _check_work(spec, plan, scope)
    if not plan.skip and around.is_selected(name) and (swallowed := swallowed_by_warmup(plan)):
        scope.report(spec.at("duration" if spec.duration else "rounds"), swallowed)
    plan = replace(
        plan,
        known=tuple(entry for each in spec.known if (entry := plan_known(each, plan, scope))),
        ports=tuple(sorted(slot.name for slot in scope.used if slot.name.startswith(("ports.", "own_ports.")))),
        secrets={slot.name: slot.value for slot in scope.used if slot.is_secret and slot.value},
    )
    if plan.skip or scope.mistakes:
        return plan
    return replace(plan, warnings=tuple(str(spec.at().mistake(f"warning: {each}")) for each in pitfalls(plan)))


def _check_ending(spec: WorkloadSpec, scope: Scope) -> None:
    if not spec.servers and not spec.clients:
        if not spec.skip:
            scope.report(spec.at(), "this workload runs nothing; add servers or clients")
    elif not spec.clients and spec.rounds and not spec.rounds.marker:
        scope.report(spec.at("rounds"), "rounds without a marker run the clients; add clients, or a marker")
    elif not spec.clients and not spec.duration and not spec.rounds:
        scope.report(spec.at(), "a workload with only servers would never end; add a duration, or clients")
    if spec.duration and spec.duration.min > spec.duration.max:
        scope.report(spec.at("duration"), "the duration's min is above its max; swap them")


def _check_limits_by_the_round(spec: WorkloadSpec, plan: WorkloadPlan, scope: Scope) -> None:
    for process in () if spec.rounds else plan.processes:
        if any(rule.per == "round" and rule.origin != "scenario" for rule in process.checks.rules):
            message = f'"{process.name}" has a growth limit by the round, but the workload has no rounds'
            scope.report(spec.at(), f"{message}; add `rounds:`, or give the limit by the hour")


def _check_work(spec: WorkloadSpec, plan: WorkloadPlan, scope: Scope) -> None:
    if plan.clients and all(client.is_endless_load for client in plan.clients) and not (spec.duration or spec.rounds):
        scope.report(spec.at(), "its load would never end; add a duration or rounds, or give the load a count")
    for process in () if plan.counts_work else plan.processes:
        if any(rule.per == "request" and rule.origin != "scenario" for rule in process.checks.rules):
            message = f'"{process.name}" has a growth limit by the request, but nothing counts requests'
            scope.report(spec.at(), f"{message}; add an `http:` client, or `work:` to a client")
    servers = list(dict.fromkeys(name for each in plan.servers for name in (each.replica_of, each.name) if name))
    for client in (client for client in spec.clients if client.to):
        if not (client.load or client.work):
            scope.report(client.at("to"), "`to` says whose work this is, and nothing counts it; add `work:`")
        for name in (name for name in client.to if name not in servers):
            scope.report(client.at("to"), f'no server is named "{name}"; {suggest(name, servers)}')
    gauges = [gauge.name for process in plan.processes for gauge in process.gauges]
    for name, node in spec.checks.gauges.items() if spec.checks else ():
        if name not in gauges:
            scope.report(node, f'no process of this workload has a gauge "{name}"; {suggest(name, gauges)}')
    written: dict[str, Template] = {}
    for process in plan.processes:
        for target, content in process.files:
            if written.setdefault(target.fill({}), content) != content:
                remedy = "put ${{ replica }} into its name" if process.replica_of else "rename one"
                scope.report(spec.at(), f"two processes write {target!r} with different contents; {remedy}")


def _rounds(spec: WorkloadSpec, names: list[str], scope: Scope) -> Rounds | None:
    rounds = spec.rounds
    if rounds is None:
        return None
    source = rounds.source or (names[0] if len(names) == 1 else None)
    if rounds.count is None and not spec.duration:
        scope.report(spec.at("rounds"), "rounds need a count, or the workload a duration; add one")
    if rounds.marker is None and rounds.source:
        scope.report(rounds.at("from"), "`from` names the process that prints the marker; add a marker, or remove it")
    elif rounds.marker and source is None:
        scope.report(spec.at("rounds"), f"say which process prints the marker, with `from:`; {suggest('', names)}")
    elif rounds.marker and source not in names:
        scope.report(rounds.at("from"), f'no process is named "{source}"; {suggest(source or "", names)}')
    return Rounds(rounds.count, rounds.marker, source if rounds.marker else None, rounds.timeout)


def _control(spec: WorkloadSpec, processes: list[ProcessPlan], scope: Scope) -> Control | None:
    if spec.expect is None or spec.expect.status == "pass":
        return None
    wanted = spec.expect.fail
    checks = [(process.name, rule.resource, rule.name) for process in processes for rule in process.checks.rules]
    if wanted and not any(names_check(wanted, *check) for check in checks):
        remedy = suggest(wanted, dict.fromkeys(".".join(check) for check in checks))
        scope.report(spec.at("expect"), f'this workload has no check "{wanted}"; {remedy}')
    return Control(check=wanted)
