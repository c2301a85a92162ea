"""Fills in the templates, in such a way that a name of the user's stays text in YAML, in a workflow and in a shell."""

import json
import re
import shlex
from pathlib import Path

import jinja2
import yaml

from torchtare.errors import UsageError


def render(name: str, /, **values: object) -> str:
    """In a template, `<< value >>` is a blank and a line that starts with `#%` is a statement of Jinja's."""
    environment = jinja2.Environment(
        variable_start_string="<<",
        variable_end_string=">>",
        line_statement_prefix="#%",
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"json": json.dumps, "yaml": _scalar, "literal": _literal, "command": _command}
    return environment.from_string(Path(__file__).with_name(f"{name}.template").read_text("utf-8")).render(values)


def _scalar(text: str) -> str:
    if re.search(r"[\ud800-\udfff]", text):
        raise UsageError(f"{text!a} is not UTF-8, so YAML cannot hold it; rename it and run init again")
    if re.fullmatch(r"(\.\./)*[A-Za-z_][A-Za-z0-9_./-]*", text) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=float("inf")).strip()


def _literal(text: str) -> str:
    """Returns a value that ends a line of a workflow. GitHub evaluates `${{` even inside quotes."""
    escaped = text.replace("${{", "${{ '$' }}{{")
    return _scalar(escaped) + " # zizmor: ignore[obfuscation]" * (escaped != text)


def _command(words: list[str]) -> str:
    """Returns one line of bash, for a block of YAML."""
    return " ".join(map(_word, words))


def _word(word: str) -> str:
    if word.isprintable() and "${{" not in word:
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode(errors="surrogateescape")) + "'"
