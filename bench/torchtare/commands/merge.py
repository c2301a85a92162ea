"""Joins the JSON files of shards into the run that they are parts of."""

import math
from dataclasses import replace
from pathlib import Path

from torchtare.errors import SetupError
from torchtare.model.results import Part, Run, Watching
from torchtare.report import json_report
from torchtare.sides.git import Repository
from torchtare.store import directory, files, record

_MOST_MEGABYTES_IN_A_SHARD = 200


def merge(paths: list[Path], results: Path, *, strict: bool) -> Run:
    """A folder stands for the JSON files in it. Raises SetupError, naming the file, unless they make one whole."""
    names = [file for path in paths for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    if not names:
        raise SetupError(f"every shard is missing: there is no JSON file in {', '.join(map(str, paths))}")
    loaded = {name: _read(name) for name in names}
    _check_whole(loaded)
    directory.prepare(results)
    repository = Repository.around(Path.cwd())
    shards = [run for run, _ in loaded.values()]
    whole = _joined(list(loaded.values()), strict)
    return directory.store(whole, results, repository.root if repository else None, shards)


def _read(path: Path) -> tuple[Run, Part]:
    try:
        data = files.read(path, json_report.VERSION, _MOST_MEGABYTES_IN_A_SHARD)
        if not data.get("shard"):
            raise SetupError(f"{path} is not a shard; write each with --shard and --json")
        run = record.decode(data["shard"], path)
    except files.DamagedFile as error:
        raise SetupError(f"{path} cannot be read ({error.cause}); run its shard again") from None
    except OSError as error:
        raise SetupError(f"a shard is missing: {path}: {error.strerror}") from None
    shown = json_report.document(run)["rows"]
    whole = run.part and len(run.part.positions) == len(run.rows) and isinstance(data.get("rows"), list)
    if not (run.part and whole and len(shown) == len(data["rows"]) and all(map(_agrees, data["rows"], shown))):
        raise SetupError(f"{path} was altered after it was written; run its shard again")
    return run, run.part


def _agrees(written: object, shown: dict[str, object]) -> bool:
    """On the fields that it has, since a file of an earlier release has fewer."""
    return isinstance(written, dict) and "id" in written and all(shown.get(key) == written[key] for key in written)


def _check_whole(loaded: dict[Path, tuple[Run, Part]]) -> None:
    first, (model, model_part) = next(iter(loaded.items()))
    seen: dict[int, Path] = {}
    for path, (run, part) in loaded.items():
        if _code(run) != _code(model):
            raise SetupError(f"{path} comes from other code than {first}: {_code(run)}, against {_code(model)}")
        if (part.plan, part.shard.of) != (model_part.plan, model_part.shard.of):
            raise SetupError(f"{path} and {first} differ in their suites, settings or number of shards")
        if seen.setdefault(part.shard.number, path) != path:
            raise SetupError(f"{path} and {seen[part.shard.number]} are both shard {part.shard.number}")
    count = model_part.shard.of
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in seen]:
        raise SetupError(f"shard {', '.join(missing)} is missing from {', '.join(map(str, loaded))}")


def _code(run: Run) -> str:
    return ", ".join(f"{role} {side.revision or side.label} on torch {side.torch}" for role, side in run.sides.items())


def _joined(shards: list[tuple[Run, Part]], strict: bool) -> Run:
    runs = [run for run, _ in shards]
    placed = {position: row for run, part in shards for position, row in zip(part.positions, run.rows, strict=True)}
    started = min(run.started for run in runs)
    sides = {
        role: replace(
            side,
            commit=side.commit if all(run.sides[role].commit for run in runs) else None,
            packages={name: where for run in runs for name, where in run.sides[role].packages.items()},
        )
        for role, side in runs[0].sides.items()
    }
    machines = sorted({f"{run.environment.machine} ({run.environment.cpu})" for run in runs})
    notes = [f"the shards ran on different machines: {', '.join(machines)}"] if len(machines) > 1 else []
    return replace(
        runs[0],
        id=directory.run_id(started),
        started=started,
        seconds=max(run.seconds for run in runs),
        sides=sides,
        rows=[placed[position] for position in sorted(placed)],
        errors=[f"shard {part.shard.number}: {error}" for run, part in shards for error in run.errors],
        strict=strict or any(run.strict for run in runs),
        notes=list(dict.fromkeys([*(note for run in runs for note in run.notes), *notes])),
        part=None,
        asv_compare=None,
        time_allowed=max((run.time_allowed for run in runs if run.time_allowed), default=None),
        time_spent=max(runs, key=lambda run: run.seconds).time_spent,
        busy_share=max((run.busy_share for run in runs if run.busy_share is not None), default=None),
        watching=_watching([run.watching for run in runs]),
        time_to_reach=max((run.time_to_reach for run in runs if run.time_to_reach), default=None),
    )


def _watching(shards: list[Watching | None]) -> Watching | None:
    """A function was not run only if no shard ran it."""
    if len(found := [each for each in shards if each]) < len(shards):
        return None
    least = min(found, key=lambda each: each.seconds or math.inf)
    not_run = {name: line for name, line in least.not_run.items() if all(name in each.not_run for each in found)}
    return replace(least, has_stopped_a_program=any(each.has_stopped_a_program for each in found), not_run=not_run)
