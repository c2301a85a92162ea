"""Prints text so that neither a terminal nor a CI runner takes any of it for a command."""

import contextlib
import os
import re
from collections.abc import Sequence
from typing import TextIO

import click
from tabulate import tabulate

_COLOURS = {"PASS": "green", "UNDECIDED": "yellow"}
_ALARMS = "FAIL|FAILED|ERROR|SLOWER|SLOWER AT EXIT|OVER BUDGET|MORE MEMORY|HOST SLOWER|DEVICE SLOWER"
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
"""Matches control characters other than tab and newline, line and paragraph separators, and surrogates."""


def say(text: str, stream: TextIO) -> None:
    if not stream.closed:
        say_verbatim(_coloured(harmless(text), stream), stream)


def say_verbatim(text: str, stream: TextIO) -> None:
    """Prints text that is already safe. A closed pipe, as after `head`, cannot change the exit code."""
    try:
        if not stream.closed:
            print(text, file=stream, flush=True)
    except OSError:
        with contextlib.suppress(OSError):
            stream.close()


def _coloured(text: str, stream: TextIO) -> str:
    """Colours the outcome at the start of a line, if the stream is a terminal and colour is not turned off."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not stream.isatty():
        return text
    words = rf"(?m)^({'|'.join(_COLOURS)}|{_ALARMS})(?=  )"
    return re.sub(words, lambda word: click.style(word[0], fg=_COLOURS.get(word[0], "red"), bold=True), text)


def harmless(text: str) -> str:
    """Escapes control characters, and anything that a CI runner would take for a command."""
    visible = _UNPRINTABLE.sub(lambda char: ascii(char[0])[1:-1], text)
    return re.sub(r"(?m)^([^\S\n]*)::", r"\1\\::", visible).replace("##[", "##\\[")


def without_markup(name: str) -> str:
    """For the name of a module or a host in a sentence that goes into Markdown as it is."""
    return re.sub(r"[^\w.\-]", "?", name)


def table(header: Sequence[str], lines: Sequence[Sequence[str]], *, words: int) -> str:
    """The first `words` columns align left, and the figures after them right."""
    align = ["left"] * words + ["right"] * (len(header) - words)
    return tabulate(lines, header, tablefmt="plain", colalign=align, disable_numparse=True)


class Footnotes:
    def __init__(self) -> None:
        self._notes: dict[str, str] = {}

    def marks(self, notes: Sequence[str]) -> str:
        for note in notes:
            self._notes.setdefault(note, str(len(self._notes) + 1).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")))
        return " ".join(mark for note, mark in self._notes.items() if note in notes)

    def __str__(self) -> str:
        return "\n".join(f"{mark} {note}" for note, mark in self._notes.items())
