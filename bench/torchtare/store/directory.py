"""A results directory as a whole."""

import contextlib
import os
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.model.results import Run
from torchtare.store import comparison, history, record
from torchtare.store.files import DamagedFile

_MOST_SHARE_SPENT_SAVING = 0.05
_SECONDS_ALWAYS_ALLOWED_FOR_SAVING = 5.0
_LEAST_FREE_BYTES = 1 << 20


def prepare(results: Path) -> None:
    """Find out now, and not after the measuring, whether there is somewhere to store it."""
    try:
        results.mkdir(parents=True, exist_ok=True)
        if not any(results.iterdir()):  # It may have been made just now, for --json or --html.
            (results / ".gitignore").write_text("*\n", encoding="utf-8")
        obstacle = _obstacle(results)
        if not obstacle:
            # Only a real write also meets a quota, or the share of a disk that is kept for root.
            with tempfile.TemporaryFile(dir=results) as probe:
                probe.write(os.urandom(_LEAST_FREE_BYTES))
                probe.flush()
                os.fsync(probe.fileno())
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        raise UsageError(f"cannot store results in {results}: {obstacle}; choose another with --results")


def _obstacle(results: Path) -> str | None:
    """Says which folder or file this user could not write to or replace when the run is stored."""
    folders = [results / name for name in ("runs", "gates", "asv")]
    if taken := next((path for path in folders if path.exists() and not path.is_dir()), None):
        return f"{taken} is not a folder"
    folders += (path.parent for path in results.glob("asv/*/machine.json"))
    merged = [*results.glob("asv/*.json"), *results.glob("asv/*/*.json")]
    needs = {
        **dict.fromkeys([results, *folders], os.R_OK | os.W_OK | os.X_OK),
        results / history.LOCK_FILE: os.R_OK | os.W_OK,
        **dict.fromkeys(merged, os.R_OK),
    }
    denied = [path for path, mode in needs.items() if not os.access(path, mode) and os.path.exists(path)]
    denied += filter(_is_kept_by_a_sticky_folder, merged)
    return f"{denied[0]} is read-only or another user's" if denied else None


def _is_kept_by_a_sticky_folder(path: Path) -> bool:
    folder = path.parent.stat()
    return bool(folder.st_mode & stat.S_ISVTX) and os.getuid() not in (0, folder.st_uid, path.stat().st_uid)


def run_id(started: float) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(started))}-{uuid.uuid4().hex[:8]}"


class Checkpoints:
    """Saves the record of a run that is still going on, so that a crash or a kill loses no finished group."""

    def __init__(self, so_far: Callable[[], Run], results: Path, now: Callable[[], float] = time.monotonic) -> None:
        self._so_far = so_far
        self._results = results
        self._now = now
        self._started = now()
        self._spent = 0.0

    def save(self) -> None:
        """The whole record is written each time, so a run of hundreds of groups skips some of these calls."""
        began = self._now()
        if self._spent <= max(_SECONDS_ALWAYS_ALLOWED_FOR_SAVING, _MOST_SHARE_SPENT_SAVING * (began - self._started)):
            with contextlib.suppress(OSError):  # The final save reports a full disk.
                record.save(self._so_far(), self._results)
            self._spent += self._now() - began


def store(run: Run, results: Path, repository: Path | None, shards: Sequence[Run] = ()) -> Run:
    """Returns the run as it was stored. Whatever could not be stored is among its errors.

    The samples are saved before asv is asked anything. A merged run enters the history shard by shard, since each
    shard ran on a machine of its own. A run that used none of its commits' source says nothing of them, and stays out.
    """
    with contextlib.suppress(OSError):  # The save below reports it.
        record.save(replace(run, errors=[*run.errors, "asv had not compared the run when this was saved"]), results)
    try:
        run = comparison.compared_by_asv(run, results, repository)
        for part in () if run.ran_no_source else shards or [run]:
            history.add(part, results, repository)
    except (OSError, DamagedFile) as error:
        run = replace(run, errors=[*run.errors, f"the asv results were not stored: {error}"])
    try:
        record.save(run, results)
    except OSError as error:
        run = replace(run, errors=[*run.errors, f"the run record was not stored: {error}"])
    return run
