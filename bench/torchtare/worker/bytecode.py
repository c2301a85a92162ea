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
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any


def keep_in(folder: str) -> None:
    compile_source = SourceFileLoader.source_to_code

    def source_to_code(self: SourceFileLoader, data: Any, path: Any, *args: Any, **options: Any) -> CodeType:
        if args or options or not isinstance(data, bytes):
            return compile_source(self, data, path, *args, **options)
        kind = importlib.util.MAGIC_NUMBER + bytes([sys.flags.optimize])
        entry = Path(folder, hashlib.sha256(kind + data).hexdigest())
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            code: CodeType = marshal.loads(entry.read_bytes())
            _imp._fix_co_filename(code, os.fsdecode(path))  # type: ignore[attr-defined]
            os.utime(entry)  # The cache drops the entries that were used longest ago.
            return code
        code = compile_source(self, data, path)
        with contextlib.suppress(OSError):
            unfinished = entry.with_suffix(f".{os.getpid()}")
            unfinished.write_bytes(marshal.dumps(code))
            unfinished.replace(entry)
        return code

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]
