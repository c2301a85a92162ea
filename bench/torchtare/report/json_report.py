"""Builds the report that `--json` writes. Users' scripts read it, so a field may be added but never changed."""

from dataclasses import replace
from typing import Any, get_args

from torchtare.model.plan import BASE, HEAD, Metric
from torchtare.model.profiles import Cause
from torchtare.model.results import (
    Enqueue,
    Environment,
    Interval,
    Memory,
    PerEvent,
    Reading,
    Row,
    Run,
    Straggler,
    Switching,
    Tail,
)
from torchtare.model.samples import Stage
from torchtare.stats import overheads
from torchtare.store import record

VERSION = 1


def document(run: Run | None, metric: Metric = "time") -> dict[str, Any]:
    """`run` is None when the command ended before it had rows. `metric` then says what it was going to measure."""
    watched = run.watching if run else None
    return {
        "version": VERSION,
        "outcome": run.outcome if run else "error",
        "metric": run.metric if run else metric,
        "asv_compare": run.asv_compare if run else None,
        "rows": rows(run.rows) if run else [],
        "gpu": _gpu(run.environment) if run else None,
        "suite_changes": run.suite_changes if run else [],
        "not_exercised": run.not_exercised if run else [],
        "watched": {"steps": watched.steps, "seconds": watched.seconds} if watched and watched.steps else None,
        "time_to_decide": run.time_to_decide if run else None,
        "time_to_reach": run.time_to_reach if run else None,
        "busy_share": run.busy_share if run else None,
        "time_spent": _time_spent(run) if run and run.time_spent else None,
        # `merge` reads this field. Scripts must not rely on its contents, but every later release can merge it.
        "shard": record.encode(replace(run, samples={}, long_runs={})) if run and run.part else None,
    }


def rows(all_rows: list[Row]) -> list[dict[str, Any]]:
    together = overheads.interactions(all_rows)
    return [_row(row, together.get(row.id)) for row in all_rows]


def _row(row: Row, together: overheads.Interaction | None) -> dict[str, Any]:
    head, base = row.sides.get(HEAD), row.sides.get(BASE)
    events = head.events if head else None
    return {
        "id": row.id,
        "suite": row.group.suite,
        "case": row.group.case,
        "params": row.group.params,
        "feature": row.group.feature,
        "device": row.group.device,
        "state": row.state,
        "status": row.status,
        "reason": row.reason,
        "unreached": row.unreached,
        "warnings": row.warnings,
        "seconds": head.per_step.estimate if head and row.metric == "time" else None,
        "instructions": head.per_step.estimate if head and row.metric == "instructions" else None,
        "events": int(events) if events is not None and events == int(events) else events,
        "overhead": ratio_fields(head.overhead if head else None),
        "base_overhead": ratio_fields(base.overhead if base else None),
        "overhead_change": ratio_fields(row.overhead_change),
        "together": together
        and {"sum_alone": ratio_fields(together.sum_alone), "beyond_sum": ratio_fields(together.beyond_sum)},
        "per_event": _per_event(row.per_event) if row.per_event else None,
        "total_overhead": ratio_fields(row.total_overhead),
        "horizon": {"steps": row.horizon.steps, "seconds": row.horizon.seconds} if row.horizon else None,
        "budget": row.budget,
        "residue": ratio_fields(row.residue),
        "change": ratio_fields(row.change),
        "verdict": row.verdict,
        "checks": [
            {"name": each.name, "change": ratio_fields(each.change), "verdict": each.verdict} for each in row.checks
        ],
        "quantities": {each.name: _reading(each) for each in row.readings},
        "threads": row.threads,
        "samples": {role: row.samples.get(role) for role in (BASE, HEAD)} if row.samples else None,
        "tail": _tail(row.tail) if row.tail else None,
        "memory": _memory(row.memory) if row.memory else None,
        "switching": _switching(row.switching) if row.switching else None,
        "host": _host(row.host) if row.host else None,
        "straggler": _straggler(row.straggler) if row.straggler else None,
        "causes": None if row.causes is None else list(map(cause_fields, row.causes)),
        "accepted": row.accepted,
    }


def _time_spent(run: Run) -> dict[str, float]:
    return {stage: run.time_spent.get(stage, 0.0) for stage in get_args(Stage)}


def _gpu(environment: Environment) -> dict[str, Any] | None:
    if not (gpu := environment.card):
        return None
    return {
        "name": environment.gpu,
        "driver": gpu.driver,
        "cuda": gpu.cuda,
        "memory": gpu.memory,
        "clocks": gpu.clocks,
        "top_clock": gpu.top_clock,
        "memory_clock": gpu.memory_clock,
    }


def _per_event(found: PerEvent) -> dict[str, Any]:
    return {"cost": found.cost.estimate, "low": found.cost.low, "high": found.cost.high, "clocked": found.clocked}


def _reading(reading: Reading) -> dict[str, Any]:
    values = {
        role: {"value": each.estimate, "low": each.low, "high": each.high} for role, each in reading.sides.items()
    }
    return {
        "unit": reading.unit,
        "base": values.get(BASE),
        "head": values.get(HEAD),
        "change": ratio_fields(reading.change),
        "threshold": reading.threshold,
        "verdict": reading.verdict,
        "limit": reading.limit,
        "standing": reading.standing,
        "notes": reading.notes,
        "with_torch": reading.with_torch,
        "modules": [
            {"name": each.module, "imported_by": each.importer, "seconds": each.seconds, "new": each.is_new}
            for each in reading.imports
        ],
    }


def _tail(tail: Tail) -> dict[str, Any]:
    return {"p99": tail.p99 if tail.has_a_p99 else None, "longest": tail.longest, "steps": tail.steps}


def _memory(memory: Memory) -> dict[str, Any]:
    return {"per_step": memory.per_step, "per_event": memory.per_event, "base_per_step": memory.base_per_step}


def _switching(switching: Switching) -> dict[str, Any]:
    return {
        "enter": switching.enter,
        "leave": switching.leave,
        "leave_per_step": switching.leave_per_step,
        "leave_per_event": switching.leave_per_event,
    }


def _host(host: Enqueue) -> dict[str, Any]:
    return {
        "seconds": host.seconds,
        "waited": host.waited,
        "synchronizes": host.synchronizes,
        "bound": host.bound,
        "headroom": host.headroom,
        "overhead": ratio_fields(host.overhead),
        "hidden": host.hidden,
        "change": ratio_fields(host.change),
        "verdict": host.verdict,
    }


def _straggler(straggler: Straggler) -> dict[str, Any]:
    return {
        "rank": straggler.rank,
        "seconds": straggler.seconds,
        "ratio": ratio_fields(straggler.ratio),
        "machine": straggler.machine,
    }


def cause_fields(cause: Cause) -> dict[str, Any]:
    return {
        "kind": cause.kind,
        "name": cause.name,
        "file": cause.file,
        "line": cause.line,
        "base_calls": cause.base_calls,
        "head_calls": cause.head_calls,
        "seconds": cause.seconds,
        "rank": cause.rank,
    }


def ratio_fields(interval: Interval | None) -> dict[str, float] | None:
    return {"ratio": interval.estimate, "low": interval.low, "high": interval.high} if interval else None
