"""Parses single values as people type them. Each parser raises ValueError with a message that names the fix."""

import logging
import math
import re
import shlex
import unicodedata
from typing import Any

from torchtare.errors import suggest
from torchtare.model.plan import Budget, Horizon, Shard
from torchtare.spec.document import Text

DEVICES = ("cpu", "cuda")

LEVELS = ("debug", "info", "warning", "error", "critical", "notset")
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_INTEGER = r"[-+]?(?:0|[1-9][0-9]*(?:_[0-9]+)*)"
_UNITS = {
    1e-9: "ns",
    1e-6: "us µs μs",
    1e-3: "ms",
    1.0: "s sec secs second seconds",
    60.0: "m min mins minute minutes",
    3600.0: "h hr hrs hour hours",
}
_SECONDS_PER_UNIT = {unit: seconds for seconds, units in _UNITS.items() for unit in units.split()}
_BYTES_PER_UNIT = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected one value, not a list or mapping; if it is text, quote it")
    if not value.strip():
        raise ValueError("has no value; give one or remove the key")
    return str(value).strip()


def name(value: object) -> str:
    typed = text(value)
    if any(unicodedata.category(char) in ("Cc", "Zl", "Zp") for char in typed):
        raise ValueError(f"{typed!r} holds a line break or a control character; remove it")
    return typed


def percent(value: object) -> float:
    typed = text(value)
    if match := re.fullmatch(rf"({_NUMBER})\s*%", typed):
        return round(float(match[1]) / 100, 12)
    if "," in typed:
        raise ValueError(f"the comma in '{typed}' is ambiguous; use a point, as in 2.5%")
    if re.fullmatch(_NUMBER, typed):
        raise ValueError(f"'{typed}' is ambiguous; write a percentage with its sign, as in 3% or 99%")
    raise ValueError(f"'{typed}' is not a percentage; write one as in 3%")


def threshold(value: object) -> float:
    fraction = percent(value)
    if not 0 < fraction < math.inf:
        raise ValueError(f"'{value}' is out of range; write a percentage above zero, as in 3%")
    return fraction


def confidence(value: object) -> float:
    fraction = percent(value)
    if not 0.5 <= fraction < 1:
        raise ValueError(f"'{value}' is out of range; write at least 50% and under 100%, as in 99%")
    return fraction


def duration(value: object) -> float:
    typed = text(value)
    if "," in typed:
        raise ValueError(f"the comma in '{typed}' is ambiguous; use a point, as in 1.5h")
    match = re.fullmatch(rf"({_NUMBER})\s*(\w+)", typed)
    if not match or match[2].lower() not in _SECONDS_PER_UNIT:
        raise ValueError(f"'{typed}' is not a time; write one number and its unit, as in 90s, 2min or 1.5h")
    seconds = float(match[1]) * _SECONDS_PER_UNIT[match[2].lower()]
    if not 0 < seconds < math.inf:
        raise ValueError(f"'{typed}' is out of range; write a time above zero, as in 90s")
    return seconds


def size(value: object) -> float:
    """A number of bytes."""
    typed = text(value)
    if "," in typed:
        raise ValueError(f"the comma in '{typed}' is ambiguous; use a point, as in 1.5GB")
    match = re.fullmatch(rf"({_NUMBER})\s*([a-zA-Z]+)", typed)
    if not match or match[2].lower() not in _BYTES_PER_UNIT:
        raise ValueError(f"'{typed}' is not a size; write one number and its unit, as in 500MB, 512MiB or 1.5GB")
    found = float(match[1]) * _BYTES_PER_UNIT[match[2].lower()]
    if not 0 < found < math.inf:
        raise ValueError(f"'{typed}' is out of range; write a size above zero, as in 500MB")
    return found


def features(value: object) -> str:
    """A feature's name. A list stands for its features at once, whose names are joined by plus signs."""
    if not isinstance(value, list):
        return name(value)
    if not value:
        raise ValueError("an empty list names no features; write two or more, as in [otel, profiler_sampled]")
    return "+".join(map(name, value))


def budget(value: object) -> Budget:
    typed = text(value)
    if typed.endswith("%") or re.fullmatch(_NUMBER, typed):
        if not -1 < percent(typed) < math.inf:
            raise ValueError(f"'{typed}' is out of range; write a percentage above -100%, as in 1%")
        return Budget(percent(typed), in_seconds=False)
    return Budget(duration(typed), in_seconds=True)


def horizon(value: object) -> Horizon:
    """A number of steps or a time. Zero turns the horizon off, with or without a unit."""
    typed = text(value)
    if re.fullmatch(r"0+(\.0*)?\s*\w*", typed) and typed.lstrip("0. ").lower() in ("", *_SECONDS_PER_UNIT):
        return Horizon(0, 0)
    if steps := re.fullmatch(rf"({_INTEGER})(\s*steps?)?", typed, re.IGNORECASE):
        return Horizon(count(steps[1]), 0)
    if re.fullmatch(r"[-+]?[0-9][0-9.,eE+]*", typed):
        raise ValueError(f"'{typed}' is ambiguous; write whole steps, as in 5000, or a time with its unit, as in 2min")
    try:
        return Horizon(1, duration(typed))
    except ValueError:
        raise ValueError(f"'{typed}' is not a horizon; write steps, as in 5000, a time, as in 2min, or 0") from None


def shard(value: object) -> Shard:
    match = re.fullmatch(r"([0-9]{1,9})\s*/\s*([0-9]{1,4})", text(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"'{value}' is not a shard; write 1/4 to 4/4 for four of them, counting from 1")
    return Shard(int(match[1]), int(match[2]))


def variable(value: object) -> tuple[str, str]:
    key, equals, content = str(value).partition("=")
    if not (equals and re.fullmatch(r"\w+", key)):
        raise ValueError(f"'{value}' does not set a variable; write NAME=value")
    return key, content


def variable_name(value: object) -> str:
    if not re.fullmatch(r"\w+", text(value), re.ASCII):
        raise ValueError(f"'{value}' is not a variable's name; write NAME: value")
    return text(value)


def setting(value: object) -> str:
    """Returns an environment variable's value exactly as it was typed."""
    if not isinstance(value, Text) or value.is_null or "\0" in value:
        raise ValueError('expected one value; for an empty one, write ""')
    return str(value)


def arguments(value: object) -> tuple[str, ...]:
    """A list gives one argument for each item, as it was typed. A single value is split as a shell would split it."""
    if isinstance(value, list):
        return tuple(map(setting, value))
    typed = text(value)
    try:
        return tuple(shlex.split(typed))
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}; write a list, as in [--epochs, 3]") from None


def site(value: object) -> str:
    if not re.fullmatch(r"[^:]+\.py:.+", typed := text(value), re.DOTALL):
        raise ValueError(f"'{typed}' names no file; write it as train.py:log_norms, or train.py:main:print")
    return typed


def function(value: object) -> str:
    typed = text(value).replace(".py:", ".", 1).replace(":", ".", 1)
    if not all(part.isidentifier() for part in typed.split(".")):
        raise ValueError(f"'{value}' names no function; write predict, Model.forward or package.module.name")
    return typed


def dotted(value: object) -> str:
    parts = text(value).replace(":", ".", 1).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ValueError(f"'{value}' is not a dotted name; write package.module.name")
    return ".".join(parts)


def level(value: object) -> int:
    if re.fullmatch("[0-9]{1,3}", text(value)):
        return int(text(value))
    return int(getattr(logging, choice(value, LEVELS).upper()))


def count(value: object) -> int:
    typed = text(value)
    if not re.fullmatch(_INTEGER, typed) or int(typed) < 1:
        raise ValueError(f"'{typed}' is not a count; write a whole number, 1 or more")
    return int(typed)


def ranks(value: object) -> int | str:
    if (typed := text(value)).lower() == "all":
        return "all"
    if not re.fullmatch(_INTEGER, typed) or int(typed) < 1:
        raise ValueError(f"'{typed}' is not a count; write a whole number, 1 or more, or 'all' for a torchrun job")
    return int(typed)


def choice(value: object, valid: tuple[str, ...]) -> str:
    typed = text(value)
    if typed.lower() not in valid:
        raise ValueError(f"'{typed}' is not known; {suggest(typed, valid)}")
    return typed.lower()


def device(value: object) -> str:
    return choice(value, DEVICES)


def boolean(value: object) -> bool:
    return choice(value, ("true", "false")) == "true"


def listed(value: object) -> list[Any]:
    """Returns the value as a list, since a single value may stand for a list of one."""
    return value if isinstance(value, list) else [value]


def parameter(value: object) -> Any:
    """A workload's argument: a number, true, false or null where it is spelled as one, else text."""
    if isinstance(value, list):
        return [parameter(item) for item in value]
    if isinstance(value, dict):
        return {str(key): parameter(item) for key, item in value.items()}
    assert isinstance(value, Text)
    if value.is_null:
        return None
    if not value.quoted:
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(_INTEGER, value):
            return int(value)
        if re.fullmatch(_NUMBER, value):
            return _real(value)
        if re.fullmatch(r"[-+]?[0-9]+(,[0-9]+)+", value):
            raise ValueError(f"the comma in '{value}' is ambiguous; write 1.5, 1500 or a list such as [1, 5]")
    return str(value)


def _real(typed: str) -> float:
    if re.fullmatch(r"[-+]?[0-9]+", typed):
        raise ValueError(f"the leading zero in '{typed}' is ambiguous; drop it, or quote the text")
    if not math.isfinite(float(typed)):
        raise ValueError(f"'{typed}' is too large for a number; if it is text, quote it")
    return float(typed)
