"""Reads the result of a trial on a real workload from torchtare's exit code and JSON report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from peer_benchmark.planting import CULPRIT
from peer_benchmark.trials import Result, Verdict

Row = dict[str, Any]
DENSE_CASES = ("dispatch/clone/", "fsdp/fsdp2[model=linear]/", "autotuner/launchers/")
_FEATURES = ("dispatch_trace", "fsdp_prefetch", "sync_timer")
_DECIDED = ("same", "slower", "faster")


def read(kind: str, code: int, rows: Sequence[Row], seconds: float) -> Result:
    if code not in (0, 1, 4):
        return Result("error", seconds)
    measured = [row for row in rows if row["status"] == "ok"]
    if kind == "bench":
        verdict: Verdict = "not slower" if code == 0 else "wrong" if code == 1 else "undecided"
        return Result(verdict, seconds, _widest_error(measured), is_sharp=all(map(_is_sharp, measured)))
    if kind in ("fsdp", "releases"):
        return Result((_labelled_fsdp2 if kind == "fsdp" else _two_releases)(code, measured), seconds)
    return _one_row(code, measured[0], seconds) if measured else Result("undecided", seconds)


def _one_row(code: int, row: Row, seconds: float) -> Result:
    result = Result(
        "undecided",
        seconds,
        figure=(row["change"]["ratio"] - 1) * 100 if row["change"] else None,
        horizon=row["horizon"]["seconds"] if row["horizon"] else None,
        first_cause=row["causes"][0]["name"] if row["causes"] else None,
    )
    if code == 1:  # A gate that fails on memory alone, say, has not found a change in time.
        return replace(result, verdict="slower" if row["verdict"] == "slower" else "wrong")
    if code == 0 and row["verdict"] in ("same", "faster"):
        return replace(result, verdict="not slower" if row["verdict"] == "same" else "faster")
    return result


def names_the_culprit(result: Result) -> bool:
    return result.verdict == "slower" and (result.first_cause or "").endswith(CULPRIT)


def _labelled_fsdp2(code: int, rows: Sequence[Row]) -> Verdict:
    """The labels slow every FSDP2 row by several times the threshold, and no other row runs them."""
    reached = {row["verdict"] for row in rows if row["case"] == "fsdp2"}
    others = {row["verdict"] for row in rows if row["case"] != "fsdp2"}
    if reached & {"same", "faster"} or others & {"slower", "faster"}:
        return "wrong"
    return "slower" if code == 1 and reached == {"slower"} and others <= {"same"} else "undecided"


def _two_releases(code: int, rows: Sequence[Row]) -> Verdict:
    """Nobody knows how two releases truly differ, so any verdict will do if every row has one."""
    complete = all(any(row["id"].startswith(case) for row in rows) for case in DENSE_CASES)
    return "decided" if complete and code != 4 and all(row["verdict"] in _DECIDED for row in rows) else "undecided"


def _is_sharp(row: Row) -> bool:
    if not (overhead := row["overhead"]):
        return True
    cost, margin = overhead["ratio"] - 1, overhead["high"] - overhead["ratio"]
    return bool(margin <= (0.025 if cost < 0.1 else cost / 10))


def _widest_error(rows: Sequence[Row]) -> float:
    """Returns, in per cent, the error of the least exact cost per event. Each cost is read from its best case."""
    return max(
        min((_error(row) for row in rows if (row["feature"], row["state"]) == (feature, state)), default=math.inf)
        for feature in _FEATURES
        for state in ("idle", "active")
    )


def _error(row: Row) -> float:
    """Returns how far the interval of the row's cost per event reaches from that cost, in per cent of it."""
    if not (row["per_event"] and row["per_event"]["cost"] > 0):
        return math.inf
    cost, low, high = (float(row["per_event"][key]) for key in ("cost", "low", "high"))
    return max(high - cost, cost - low) / cost * 100
