"""Removes the bulk of old runs. It never touches the history, or what a run concluded."""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.store import files, record

_SAMPLES = ("samples", "long_runs")


@dataclass
class Pruned:
    records: int = 0
    gates: int = 0
    size: int = 0
    """The bytes that were freed."""
    problems: list[str] = field(default_factory=list)


def prune(results: Path, keep: int, *, dry_run: bool) -> Pruned:
    """Leaves the latest `keep` runs whole. A file that cannot be pruned stays as it is, and the rest goes on."""
    if not any((results / name).is_dir() for name in ("runs", "gates", "asv")):
        raise UsageError(f"no results are stored in {results}; name them with --results")
    records, done = record.latest_first(results), Pruned()
    kept = {path.stem for path in records[:keep]}
    for path in records[keep:]:
        try:
            _without_samples(path, done, dry_run=dry_run)
        except (OSError, files.DamagedFile) as error:
            done.problems.append(str(error))
    for folder in sorted(config.parent for config in results.glob("gates/*/asv.conf.json")):
        if folder.name not in kept and not folder.is_symlink():
            try:
                _remove(folder, done, dry_run=dry_run)
            except OSError as error:
                done.problems.append(str(error))
    return done


def _without_samples(path: Path, done: Pruned, *, dry_run: bool) -> None:
    """The JSON is edited as it stands, so that fields which this release does not know are kept."""
    data, before = files.read(path, record.VERSION), path.stat()
    has_samples = any(data.get(key) for key in _SAMPLES)
    if not (has_samples or data.get("asv_compare")):
        return
    data |= {key: {} for key in _SAMPLES} | {"asv_compare": None}
    if not dry_run:
        files.write(path, data)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # It orders the runs that started in one second.
    done.records += has_samples
    done.size += max(0, before.st_size - len(json.dumps(data)) - 1)


def _remove(folder: Path, done: Pruned, *, dry_run: bool) -> None:
    size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
    if not dry_run:
        shutil.rmtree(folder)
    done.gates += 1
    done.size += size
