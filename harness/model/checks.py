"""What a process is held to, after defaults and overrides are resolved."""

import re
from collections.abc import Collection
from typing import Literal

from harness.model.frozen import Frozen
from harness.model.signals import RESOURCES, AboutResource
from harness.model.units import Axis, parse_duration, parse_share

RuleName = Literal["mean_max", "peak", "growth", "open_files"]

# Where a rule was written. "scenario" and "workload" rules are inherited; nobody wrote a "default" one.
Origin = Literal["default", "scenario", "workload", "process"]


class Warmup(Frozen):
    kind: Literal["auto", "seconds", "rounds", "share"] = "auto"
    amount: float = 0  # seconds from the first sample, rounds, or a share of the samples from 0 to 1


def parse_warmup(text: str) -> Warmup:
    word = text.strip().lower()
    if word == "auto":
        return Warmup()
    if word in ("off", "none", "0"):
        return Warmup(kind="share", amount=0)
    if word.endswith("%"):
        return Warmup(kind="share", amount=parse_share(word))
    if rounds := re.fullmatch(r"(\d{1,9})\s*rounds?", word):
        return Warmup(kind="rounds", amount=int(rounds[1]))
    try:
        return Warmup(kind="seconds", amount=parse_duration(word))
    except ValueError:
        raise ValueError(f'"{text}" is not a warm-up; write auto, or give a unit: 30s, 3 rounds or 20%') from None


def parse_trim(text: str) -> float:
    return parse_share(text, below_percent=50)


class Rule(AboutResource):
    """The resource of an open_files rule is "fds"."""

    name: RuleName
    limit: float | None = None  # None only for a growth rule that allows no rate
    per: Axis | None = None  # what a growth limit is a rate of
    trim: float = 0  # mean_max: the share dropped at each end
    pattern: str | None = None  # open_files
    origin: Origin = "process"


class Checks(Frozen):
    warmup: Warmup = Warmup()
    rules: tuple[Rule, ...] = ()  # empty for `checks: off`


DEFAULT_RULES = tuple(Rule(resource=resource, name="growth", origin="default") for resource in RESOURCES)


def with_heap_following_memory(rules: Collection[Rule]) -> tuple[Rule, ...]:
    """The live heap is a part of memory. So its default rule is off, or allows a rate, where memory's does."""
    memory = next((rule for rule in rules if (rule.resource, rule.name) == ("memory", "growth")), None)
    following = []
    for rule in rules:
        if (rule.resource, rule.origin) != ("heap", "default"):
            following.append(rule)
        elif memory:
            following.append(rule.replace(limit=memory.limit, per=memory.per))
    return tuple(following)
