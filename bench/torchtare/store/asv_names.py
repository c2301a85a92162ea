"""Turns a row's id and a quantity into the name of an asv benchmark, and back."""

import hashlib
import re

_MAX_NAME_LENGTH = 180
_DOT_OUTSIDE_BRACKETS = re.compile(r"\.(?![^\[]*\])")


def safe_name(text: str, also: str = "") -> str:
    """Encodes the text as a unique name that is safe in a file name, a URL, a table and asv's unescaped pages."""
    name = re.sub(rf"[^A-Za-z0-9_\[\]=,.+\-{also}]", lambda found: f"~{ord(found[0]):x}~", text)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 13]}~{digest(text)[:12]}"


def title_of(name: str) -> str:
    """Returns the row's id and the quantity, with a space between them.

    A name that was cut short, or a case with a dot in it, does not come back as it was. Such a title is stored.
    """
    *parts, quantity = _DOT_OUTSIDE_BRACKETS.split(name)
    return decoded(f"{'/'.join(parts)} {quantity}")


def decoded(name: str) -> str:
    return re.sub(r"~([0-9a-f]{1,5})~", lambda found: chr(int(found[1], 16)), name)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
