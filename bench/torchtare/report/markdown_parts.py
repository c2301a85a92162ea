"""The pieces that Markdown reports are made of. They keep users' text as text, and keep to a size."""

import re
from collections.abc import Iterable, Iterator

from torchtare.report.text import harmless

_MAX_TEXT_BYTES = 1500


def table_lines(header: list[str], lines: Iterable[list[str]], *, words: int) -> Iterator[str]:
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return (f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


def cell(text: str) -> str:
    return code(text).replace("|", "\\|")


def fitted(lines: Iterable[str], limit: int) -> str:
    kept: list[str] = []
    left_out = 0
    for line in lines:
        limit -= len(line.encode()) + 1
        if limit < 0:
            left_out += 1
        else:
            kept.append(line)
    return "\n".join(kept + [f"\n{left_out:,} more in the job's log and the JSON."] * bool(left_out))


def bullets(texts: Iterable[str], limit: int) -> str:
    return fitted((f"- {code(text)}" for text in texts), limit)


def titled(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def code(text: str) -> str:
    inside = " ".join(_shortened(text, _MAX_TEXT_BYTES).split("\n"))
    ticks = _longer_than_any_run_in(inside)
    return f"{ticks} {inside} {ticks}" if "`" in inside else f"`{inside}`"


def fence(text: str, longest: int = _MAX_TEXT_BYTES) -> str:
    inside = _shortened(text, longest)
    ticks = _longer_than_any_run_in(inside).ljust(3, "`")
    return f"{ticks}text\n{inside}\n{ticks}"


def _longer_than_any_run_in(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _shortened(text: str, longest: int) -> str:
    """Cuts the middle out to leave about `longest` bytes. The end is kept because a traceback has its cause last."""
    data, half = harmless(text).encode(), longest // 2
    return (data if len(data) <= longest else data[:half] + b" [...] " + data[-half:]).decode(errors="ignore")
