"""Reads and writes the JSON files of a results directory, so that none is ever left half written."""

import json
import math
import os
import uuid
from pathlib import Path
from typing import Any


class DamagedFile(Exception):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} cannot be read ({cause}); restore it, or move it away to start afresh")
        self.cause = cause


def write(path: Path, data: object, *, indent: int | None = None) -> None:
    text = json.dumps(data, indent=indent, allow_nan=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_text(text + "\n", encoding="utf-8")
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path, version: int, most_megabytes: int | None = None) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(most_megabytes * 10**6 + 1 if most_megabytes else -1)
    if most_megabytes and len(content) > most_megabytes * 10**6:
        raise DamagedFile(path, f"it is over the limit of {most_megabytes} MB")
    try:
        data = json.loads(content, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise DamagedFile(path, error) from None
    if not isinstance(data, dict) or data.get("version") != version:
        raise DamagedFile(path, f"it is not of format version {version}")
    return data


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds {text}")
    return number
