"""The suites, configs and features that come with torchtare."""

from pathlib import Path
from typing import NamedTuple

from torchtare.errors import UsageError, suggest
from torchtare.model.jobs import Reference

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries suites/ and configs/ inside the package; a checkout has them at its top level.
_ROOT = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1]


class BuiltinFeature(NamedTuple):
    reference: Reference
    summary: str


FEATURES = {
    "dispatch_trace": BuiltinFeature(
        Reference("torchtare_features.dispatch_trace", "DispatchTrace"),
        "torch's nested trace of dispatcher calls",
    ),
    "fsdp_prefetch": BuiltinFeature(
        Reference("torchtare_features.fsdp_prefetch", "FsdpPrefetch"),
        "the record_function labels around FSDP's prefetching",
    ),
    "sync_timer": BuiltinFeature(
        Reference("torchtare_features.sync_timer", "SyncTimer"),
        "dynamo_timed around the autotuner's device synchronize",
    ),
}


def feature_file(reference: Reference) -> Path | None:
    """The source of a built-in feature, or None for any other reference."""
    if all(reference != feature.reference for feature in FEATURES.values()):
        return None
    return _PACKAGE.parent / f"{reference.source.replace('.', '/')}.py"


def files(kind: str) -> dict[str, Path]:
    """The built-in files of a kind, "suite" or "config", by name."""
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
