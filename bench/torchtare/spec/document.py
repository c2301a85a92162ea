"""Reads a YAML file into text, lists and mappings that know their line.

Scalars stay text, so `name: 2.10` and `mode: off` arrive as typed, and the schema decides what each means.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from torchtare.errors import UsageError

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 200_000
_TOO_DEEP_MESSAGE = f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it"
_COMMON_MISTAKES = {
    rb"^ *\t": "a tab indents this line; YAML takes only spaces",
    rb"(^[ -]*|:)\xc2\xa0": "this line has a no-break space, as pasted text often does; type a plain space",
    rb"^```": "this is a Markdown fence; remove it and the closing one",
}


class Text(str):
    line: int
    quoted: bool

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.lower() in ("", "~", "null")


class Items(list["Node"]):
    line: int


class Mapping(dict[Text, "Node"]):
    line: int


Node = Text | Items | Mapping


def read(path: Path) -> Mapping:
    """Returns the file's top-level mapping. Raises UsageError if the file is unreadable, too large or not valid."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}: over the limit of 1 MB; split it into several files")
    try:
        return _Builder(path, yaml.parse(data, Loader=yaml.CSafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        raise UsageError(_syntax_problem(path, data, error)) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise UsageError(f"{path}:{line}: {error.reason}; save the file as UTF-8 text") from None


def line_of(node: Node, steps: Sequence[str | int]) -> int:
    """The line of the deepest part of `steps` that exists under `node`."""
    line = node.line
    for step in steps:
        if isinstance(node, Mapping) and step in node:
            key = next(key for key in node if key == step)
            line, node = key.line, node[key]
        elif isinstance(node, Items) and isinstance(step, int):
            node = node[step]
            line = node.line
    return line


def _syntax_problem(path: Path, data: bytes, error: yaml.MarkedYAMLError) -> str:
    index = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # The scanner reads ahead, and can reach its own limit first.
        return f"{path}:{index + 1}: {_TOO_DEEP_MESSAGE}"
    # The parser often notices a mistake only on the line after it.
    first = error.context_mark.line if error.context_mark else max(0, index - 1)
    for number, line in enumerate(data.splitlines()[first : index + 1], first + 1):
        for pattern, slip in _COMMON_MISTAKES.items():
            if re.search(pattern, line):
                return f"{path}:{number}: {slip}"
    start = f" {error.context} that starts on line {error.context_mark.line + 1}" if error.context_mark else ""
    return (
        f"{path}:{index + 1}: {error.problem}{start}; check the indentation and brackets, "
        "and put quotes around text that holds punctuation"
    )


class _Builder:
    """Builds the document from parser events, so that limits apply before anything large exists and no tag is run."""

    def __init__(self, path: Path, events: Iterator[yaml.Event]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = 0
        self._deepest = 0
        self._problems: list[str] = []

    def document(self) -> Mapping:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        roots = [self._node(next(self._events), 1) for _ in starts]
        roots = [root for root in roots if not (isinstance(root, Text) and root.is_null)]
        if not roots:
            raise self._error(1, "the file is empty; a suite needs 'cases:', a config at least one setting")
        if len(roots) > 1:
            raise self._error(roots[1].line, "a second document starts here; give it a file of its own")
        if not isinstance(roots[0], Mapping):
            raise self._error(roots[0].line, "expected lines of 'key: value' at the top level")
        if self._problems:
            raise UsageError(*self._problems)
        return roots[0]

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line, depth)
        tag = getattr(event, "tag", None)
        if tag not in (None, "tag:yaml.org,2002:str"):
            shown = str(tag).replace("tag:yaml.org,2002:", "!!")
            raise self._error(line, f"the tag {shown} is not allowed; write a plain value")
        values, deepest, self._deepest = self._values, self._deepest, 0
        self._grow(line, 1, depth)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = Text(event.value)
            node.quoted = bool(event.style or tag)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(self._children(depth))
        else:
            node = self._mapping(self._children(depth))
        node.line = line
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - values, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if anchor not in self._anchors:
            raise self._error(line, f"*{anchor} needs a finished &{anchor} above it; if it is text, quote it")
        node, values, height = self._anchors[anchor]
        self._grow(line, values, depth + height)
        return node

    def _grow(self, line: int, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP_MESSAGE)
        if self._values > MAX_VALUES:
            raise self._error(line, f"over the limit of {MAX_VALUES:,} values, aliases included; split it")

    def _mapping(self, children: Iterator[Node]) -> Mapping:
        own = Mapping()
        lines: dict[str, int] = {}
        merged: list[Node] = []
        for key in children:
            value = next(children)
            if not isinstance(key, Text):
                raise self._error(key.line, "a key must be text; check the brackets")
            if key == "<<" and not key.quoted:
                merged.extend(value if isinstance(value, Items) else [value])
            elif key in lines:
                self._problems.append(f"{self._path}:{key.line}: '{key}' is already set on line {lines[key]}; keep one")
            else:
                own[key], lines[key] = value, key.line
        for source in merged:
            if not isinstance(source, Mapping):
                raise self._error(source.line, "'<<' merges mappings only; point it at one")
            for key, value in source.items():
                own.setdefault(key, value)
        return own

    def _error(self, line: int, message: str) -> UsageError:
        return UsageError(*self._problems, f"{self._path}:{line}: {message}")
