"""The suites and configs that come with torchtare."""

from pathlib import Path

from torchtare.errors import UsageError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries suites/ and configs/ inside the package; a checkout has them at its top level.
_ROOT = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1]


def files(kind: str) -> dict[str, Path]:
    """Returns the built-in files of one kind, "suite" or "config", keyed by name."""
    return {path.stem: path for path in sorted((_ROOT / f"{kind}s").glob("*.yaml"))}


def find(kind: str, typed: str) -> Path:
    """The file that the user named, or else the built-in one of that name."""
    if Path(typed).is_file():
        return Path(typed)
    builtin = files(kind)
    if typed in builtin:
        return builtin[typed]
    beside = [str(path) for path in Path(typed).parent.glob("*.y*ml")]
    raise UsageError(f"'{typed}' is neither a file nor a built-in {kind}; {suggest(typed, [*builtin, *beside])}")
