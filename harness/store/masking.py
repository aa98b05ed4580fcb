"""The door through which a run's text reaches the disk, and from there the reports, the history and the outlets."""

from enum import Enum
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from harness.text.secret_places import is_secret
from harness.text.secrets import MASK, masked, masked_by_place

# What other fields and files refer to. A password that is an ordinary word must not change these.
_NAMES = {"name", "workload", "all_workloads", "process", "client", "check", "resource", "pattern", "kind", "cadence"}
_KEPT = {
    "id",
    "sha",
    "commit",
    "scenario",
    "settings",
    "samples",
    "log",
    "stacks",
    "artifacts",
    "to",
    "sender",
    "heights",
}
_KEYED_BY_NAME = {"stats", "step_logs"}

_Value = TypeVar("_Value")


def without_secrets(value: _Value) -> _Value:
    """A record or a result, or any part of one."""
    return _masked(value, "")  # type: ignore[no-any-return]


def _masked(value: Any, field: str) -> Any:
    if isinstance(value, str) and not isinstance(value, Enum):
        return value if field in _KEPT else masked_by_place(value) if field in _NAMES else masked(value)
    if isinstance(value, BaseModel):
        choices = _choices_of(type(value))
        fields = {name: each for name, each in value if each and name not in choices}
        changes = {name: new for name, old in fields.items() if (new := _masked(old, name)) is not old and new != old}
        return value.model_copy(update=changes) if changes else value
    if field == "vars":
        return {name: MASK if is_secret(name, each) else masked(each) for name, each in value.items()}
    if isinstance(value, dict):
        return {key if field in _KEYED_BY_NAME else masked(key): _masked(each, "") for key, each in value.items()}
    return type(value)(_masked(each, field) for each in value) if type(value) in (list, tuple) else value


@cache
def _choices_of(kind: type[BaseModel]) -> set[str]:
    return {name for name, field in kind.model_fields.items() if _is_a_choice(field.annotation)}


def _is_a_choice(annotation: object) -> bool:
    return get_origin(annotation) is Literal or any(map(_is_a_choice, get_args(annotation)))
