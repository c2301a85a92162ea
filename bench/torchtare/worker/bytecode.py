"""Keeps the bytecode of modules that have none beside them, such as a side's own, so that each is compiled once.

An entry is found by the content of its source, so neither an edit nor the other side can supply a stale one.
"""

import _imp
import contextlib
import hashlib
import importlib.util
import marshal
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

_folder = ""


def keep_in(folder: str) -> None:
    global _folder
    _folder, compile_source = folder, SourceFileLoader.source_to_code

    def source_to_code(self: SourceFileLoader, data: Any, path: Any, *args: Any, **options: Any) -> CodeType:
        if args or options or not isinstance(data, bytes):
            return compile_source(self, data, path, *args, **options)
        return kept(data, path, lambda: compile_source(self, data, path))

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]


def kept(key: bytes, path: Any, compiled: Callable[[], CodeType]) -> CodeType:
    if not _folder:
        return compiled()
    kind = importlib.util.MAGIC_NUMBER + bytes([sys.flags.optimize])
    entry = Path(_folder, hashlib.sha256(kind + key).hexdigest())
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        code: CodeType = marshal.loads(entry.read_bytes())
        _imp._fix_co_filename(code, os.fsdecode(path))  # type: ignore[attr-defined]
        os.utime(entry)  # The cache drops the entries that were used longest ago.
        return code
    code = compiled()
    with contextlib.suppress(OSError):
        unfinished = entry.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(marshal.dumps(code))
        unfinished.replace(entry)
    return code
