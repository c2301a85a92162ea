"""Reads a diff from a pytorch checkout, and sorts its files into those that a wheel can take and the rest."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from torchtare.errors import UsageError

_COMPILED = re.compile(
    r".*\.(c|cc|cpp|cu|cuh|h|hpp|hip|mm|metal|cmake|h\.in)|(aten|tools/autograd|torchgen)/.*\.(yaml|py)"
)
_NEVER_IN_A_WHEEL = ("test/", "benchmarks/", "docs/")


@dataclass(frozen=True)
class FileChange:
    old: str | None
    new: str | None
    hunks: str

    @property
    def path(self) -> str:
        return str(self.new or self.old)


@dataclass(frozen=True)
class Patch:
    name: str
    changes: list[FileChange]

    @property
    def compiled(self) -> list[str]:
        """The files that only a build of torch could put into effect."""
        return [change.path for change in self.changes if needs_a_build(change.path)]


def needs_a_build(path: str) -> bool:
    return bool(_COMPILED.fullmatch(path)) and not path.startswith(_NEVER_IN_A_WHEEL)


def read(path: Path) -> Patch:
    try:
        patch = parse(str(path), path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; write it with 'git diff --output={path}'") from None
    if not patch.changes:
        raise UsageError(f"{path} holds no diff; write it with 'git diff --no-color' in a pytorch checkout")
    return patch


def parse(name: str, text: str) -> Patch:
    try:
        files = PatchSet(text if text.endswith("\n") else f"{text}\n")
    except UnidiffParseError as error:
        raise UsageError(f"{name} is not a whole diff ({error}); write it again with 'git diff'") from None
    changes = [
        FileChange(_path(name, file.source_file), _path(name, file.target_file), "".join(map(str, file)))
        for file in files
    ]
    return Patch(name, changes)


def _path(patch: str, written: str) -> str | None:
    if written == "/dev/null":
        return None
    path = re.sub(r"^[a-z12]/", "", written.strip('"'))
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise UsageError(f"{patch} names {written}, outside the checkout; write it with 'git diff'")
    return path
