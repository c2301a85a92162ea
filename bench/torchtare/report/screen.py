"""Fits blocks of text to one screen."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from torchtare.report import text

WIDTH, HEIGHT = 100, 40
_NARROWEST_NAME = 24


def wrapped(paragraph: str, indent: str = "") -> list[str]:
    """It breaks only at spaces, unless a word is longer than a line."""
    lines = (line.rstrip() for line in text.harmless(paragraph).expandtabs(4).split("\n"))
    wrapper = textwrap.TextWrapper(WIDTH, indent, indent + "  ", break_on_hyphens=False)
    return [each for line in lines for each in wrapper.wrap(line)]


def shortened(words: str, width: int = WIDTH) -> str:
    """Cuts the middle out."""
    half = (width - 1) // 2
    return words if len(words) <= width else f"{words[: width - 1 - half]}…{words[-half:]}"


def command(words: Sequence[str]) -> list[str]:
    """The words are quoted already. The lines are joined as a shell joins them, so they can be copied whole."""
    lines = [""]
    for word in words:
        if len(lines[-1]) + len(word) + len("  \\") > WIDTH:
            lines[-1:] = [f"{lines[-1]} \\", " "]
        lines[-1] = f"{lines[-1]} {word}" if lines[-1] else word
    return lines


def table(
    header: Sequence[str], lines: Sequence[Sequence[str]], *, words: int, names: int, are_ids: bool = False
) -> list[str]:
    """The column `names` holds paths, and gives way where the table would be too wide.

    Ids then lose their suite, and next the names of their parameters. Two that would become alike keep them.
    """
    if not lines:
        return []
    cells = [[" ".join(text.harmless(cell).split()) for cell in line] for line in lines]
    paths = [line[names] for line in cells]
    whole = text.table(header, cells, words=words).split("\n")
    room = max(_NARROWEST_NAME, max(map(len, paths)) + WIDTH - max(map(len, whole)))
    forms = [_what_differs(paths)]
    if are_ids:
        cases = _what_differs([each.partition("/")[2] or each for each in paths])
        forms += [cases, [re.sub(r"(?<=[\[,])\w+=", "", each) for each in cases]]
    for form in forms:
        if max(map(len, paths)) > room:
            sharing = Counter(dict(zip(paths, form, strict=True)).values())
            paths = [short if sharing[short] == 1 else long for long, short in zip(paths, form, strict=True)]
    for line, path in zip(cells, paths, strict=True):
        line[names] = shortened(path, room)
    return [shortened(line.rstrip()) for line in text.table(header, cells, words=words).split("\n")]


def _what_differs(paths: list[str]) -> list[str]:
    """Leaves out each part that all of them have, so that shortening cannot make two of them alike as easily."""
    parts = [each.split("/") for each in paths]
    shared = set(parts[0]).intersection(*parts)
    return ["/".join(part for part in own if part not in shared) or "/".join(own) for own in parts]


def fitted(blocks: Sequence[Sequence[str]], ending: Sequence[Sequence[str]], height: int = HEIGHT) -> str:
    """The longest blocks are cut, all to one length, and the ending is kept whole. A low screen has no empty lines."""
    blocks, ending = ([each for each in own if each] for own in (blocks, ending))
    gap = int(height == HEIGHT)
    room = height - sum(map(len, ending)) - gap * (len(blocks) + len(ending) - 1)
    heights = [sum(map(_height, own)) for own in blocks]
    most = next((each for each in range(height, 1, -1) if sum(min(each, own) for own in heights) <= room), 1)
    shown = (_cut(own, most) for own in blocks)
    return ("\n" * (1 + gap)).join("\n".join(each) for each in (*shown, *ending))


def _cut(block: Sequence[str], most: int) -> list[str]:
    """An item of several lines is kept or dropped whole, unless it is the first."""
    lines = "\n".join(block).split("\n")
    if len(lines) <= most:
        return lines
    kept = max((end for end in accumulate(map(_height, block)) if end < most), default=most - 1)
    return [*lines[:kept], f"… and {len(lines) - kept:,} more lines, which --verbose prints"]


def _height(item: str) -> int:
    return item.count("\n") + 1
