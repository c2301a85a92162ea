"""Collects what is wrong with a file, each problem with its line, so that all are reported at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from torchtare.errors import suggest
from torchtare.spec.document import Mapping, Node, line_of
from torchtare.spec.schema import Section

S = TypeVar("S", bound=Section)

_NOUNS = {"Use": "feature with 'use'", "Events": "feature's 'events'", "Limits": "case's 'limits'"}
_OTHER_KIND_OF_FILE = {
    ("suite", "suites"): "this file looks like a config, so pass it with --config",
    ("config", "cases"): "this file looks like a suite, so pass it without --config",
}
_SHAPES = {
    "dict_type": "expected lines of 'key: value' under it, or {key: value}",
    "list_type": "expected a list; start each entry with '- '",
}


@dataclass(frozen=True)
class Place:
    """A part of a file, and the list that its problems go to."""

    path: Path
    node: Node
    problems: list[str]

    def inside(self, node: Node) -> "Place":
        return Place(self.path, node, self.problems)

    def at(self, *steps: str | int) -> str:
        return f"{self.path}:{line_of(self.node, steps)}"

    def complain(self, message: str, *steps: str | int) -> None:
        self.problems.append(f"{self.at(*steps)}: {message}")

    def has(self, key: str) -> bool:
        return isinstance(self.node, Mapping) and key in self.node

    def validate(self, section: type[S]) -> S | None:
        """Records the section's problems and returns it without the bad keys, or None if it needs one of them."""
        if not isinstance(self.node, Mapping):
            self.complain(f"a {section.__name__.lower()} is lines of 'key: value', such as 'name: mine'")
            return None
        data = {str(key): value for key, value in self.node.items()}
        try:
            return section.model_validate(data)
        except ValidationError as error:
            for detail in error.errors():
                self.complain(_explain(section, detail), *_steps(detail))
                data.pop(str(detail["loc"][0]), None)
        required = (key for key, field in section.model_fields.items() if field.is_required())
        return section.model_validate(data) if all(key in data for key in required) else None


@dataclass(frozen=True)
class OnTheCommandLine(Place):
    """Stands for a case that was given by a flag. Its paths start at the folder of `path`."""

    flag: str

    def at(self, *steps: str | int) -> str:
        return self.flag


def _steps(detail: ErrorDetails) -> list[str | int]:
    return [step for step in detail["loc"] if step != "[key]"]


def _explain(section: type[Section], detail: ErrorDetails) -> str:
    key = ".".join(step for step in _steps(detail) if isinstance(step, str))
    kind = _NOUNS.get(section.__name__, section.__name__.lower())
    if detail["type"] == "missing":
        return f"this {kind} has no '{key}'; add it"
    if detail["type"] == "extra_forbidden":
        keys = (field.alias or name for name, field in section.model_fields.items())
        return f"'{key}' is not a key of a {kind}; {_OTHER_KIND_OF_FILE.get((kind, key)) or suggest(key, keys)}"
    return f"{key}: {_SHAPES.get(detail['type'], detail['msg'].removeprefix('Value error, '))}"
