"""Edits the bodies of functions in other people's source, to add a known cost or a label."""

import ast
import textwrap

CULPRIT = "planted_checksum"
"""The function that does a planted cost's work, and that a report should therefore name."""

# The thread's CPU clock stands still while a process is frozen or waits for its core, so the share holds then too.
_BEFORE = f"""\
from time import thread_time

def {CULPRIT}(until):
    checksum = 0
    while thread_time() < until:
        for byte in b"a few bytes of input":
            checksum = (checksum * 31 + byte) % 65521

planted_start = thread_time()
try:
"""
_AFTER = f"""\
finally:
    planted_end = thread_time()
    {CULPRIT}(planted_end + (planted_end - planted_start) * {{share}})
"""
_LOOP = f"""\
def {CULPRIT}(count):
    checksum = 0
    for byte in range(count):
        checksum = (checksum * 31 + byte) % 65521
"""


def with_cost(source: str, function: str, percent: float) -> str:
    """Makes each call of the function go on computing for that share of the CPU time that it has just taken."""
    return _wrapped(source, function, _BEFORE, _AFTER.format(share=percent / 100))


def with_fixed_work(source: str, function: str, count: int, more: str = "") -> str:
    """Makes each call of the function first take so many turns of a loop. `more` follows its definition."""
    return _LOOP + more + _wrapped(source, function, f"if {CULPRIT}({count}) is None:\n", "")


def with_label(source: str, function: str) -> str:
    return _wrapped(source, function, f'with torch.profiler.record_function("{function}"):\n', "")


def _wrapped(source: str, function: str, before: str, after: str) -> str:
    """Indents the body of a function such as `Class.method` between two pieces of code."""
    node: ast.Module | ast.ClassDef | ast.FunctionDef = ast.parse(source)
    for name in function.split("."):
        [node] = [each for each in node.body if isinstance(each, ast.ClassDef | ast.FunctionDef) and each.name == name]
    body = node.body[1:] if ast.get_docstring(node) else node.body
    lines, start, end = source.splitlines(keepends=True), body[0].lineno - 1, body[-1].end_lineno
    margin = " " * body[0].col_offset
    inside = textwrap.indent("".join(lines[start:end]), "    ")
    return "".join(
        [*lines[:start], textwrap.indent(before, margin), inside, textwrap.indent(after, margin), *lines[end:]]
    )
