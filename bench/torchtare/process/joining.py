"""Joins the ranks' answers to one request. The slowest rank decides a time, and the busiest a count."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from torchtare.model.jobs import Loaded
from torchtare.model.samples import Slice


def joined(method: str, values: list[Any]) -> Any:
    """Rank 0 answers for all where nothing else is said."""
    return _JOINS[method](values) if method in _JOINS and len(values) > 1 else _alone(method, values)


def _alone(method: str, values: list[Any]) -> Any:
    return values if method == "prepare" else values[0]


def _slowest(pieces: Sequence[Slice]) -> Slice:
    """Waiting for a peer is part of the step, so the scheduler's account of one rank explains nothing."""
    return max(pieces, key=lambda piece: piece.wall)._replace(usage=None)


def _most(values: Sequence[Any]) -> Any:
    return None if None in values else max(values)


def _most_of_each(values: Sequence[Sequence[Any]]) -> list[Any]:
    return list(map(max, *values))


def _one_after_another(lists: Sequence[Sequence[Any]]) -> list[Any]:
    return [item for each in lists for item in each]


def _loaded(each: Sequence[Loaded]) -> Loaded:
    return replace(
        each[0],
        files={name: file for loaded in each for name, file in loaded.files.items()},
        packages={name: where for loaded in each for name, where in loaded.packages.items()},
        compiled=any(loaded.compiled for loaded in each),
        memory=sum(loaded.memory for loaded in each),
        gpu_free=min((loaded.gpu_free for loaded in each if loaded.gpu_free is not None), default=None),
    )


_JOINS: dict[str, Callable[[list[Any]], Any]] = {
    **dict.fromkeys(("first_step", "time"), _slowest),
    **dict.fromkeys(("events", "memory", "synchronizing"), _most),
    **dict.fromkeys(("go_on", "listens_to_more", "reached_out"), any),
    **dict.fromkeys(("leave", "time_each"), _most_of_each),
    **dict.fromkeys(("notes", "time_host", "profile_functions", "profile_operators"), _one_after_another),
    "calls": lambda each: {name: max(calls[name] for calls in each) for name in each[0]},
    "loaded": _loaded,
}
