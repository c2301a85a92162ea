"""Converts a stored run to the engine's types. It is the inverse of `to_format.py`."""

from typing import get_args

from torchtare.model import plan, profiles, results, samples
from torchtare.store import format_1


def convert(run: format_1.Run) -> results.Run:
    return results.Run(
        id=run.id,
        started=run.started,
        seconds=run.seconds,
        confidence=run.confidence,
        environment=_environment(run.environment),
        sides={role: _side(side) for role, side in run.sides.items()},
        rows=[_row(row, run.metric) for row in run.rows],
        samples={
            group: [list(map(_process, each)) for each in replicates] for group, replicates in run.samples.items()
        },
        errors=run.errors,
        strict=run.strict,
        command=run.command,
        suite_changes=run.suite_changes,
        notes=run.notes,
        patched=run.patched,
        part=_part(run.part) if run.part else None,
        asv_compare=run.asv_compare,
        metric=run.metric,
        long_runs={group: [list(map(_long_run, pair)) for pair in pairs] for group, pairs in run.long_runs.items()},
        time_allowed=run.time_allowed,
        time_spent={stage: run.time_spent[stage] for stage in get_args(samples.Stage) if stage in run.time_spent},
        time_to_reach=run.time_to_reach,
        busy_share=run.busy_share,
    )


def _environment(environment: format_1.Environment) -> results.Environment:
    return results.Environment(
        machine=environment.machine,
        os=environment.os,
        arch=environment.arch,
        cpu=environment.cpu,
        cores=environment.cores,
        memory=environment.memory,
        threads=environment.threads,
        gpu=environment.gpu,
        torchtare=environment.torchtare,
        method=environment.method,
        gpu_record=_gpu_record(environment.card) if environment.card else None,
    )


def _gpu_record(gpu: format_1.Card) -> results.GpuRecord:
    return results.GpuRecord(
        driver=gpu.driver,
        cuda=gpu.cuda,
        memory=gpu.memory,
        clocks=gpu.clocks,
        top_clock=gpu.top_clock,
        memory_clock=gpu.memory_clock,
    )


def _side(side: format_1.Side) -> results.SideRecord:
    return results.SideRecord(
        label=side.label,
        commit=side.commit,
        committed_at=side.committed_at,
        packages=side.packages,
        python=side.python,
        torch=side.torch,
        revision=side.revision,
    )


def _part(part: format_1.Part) -> results.Part:
    return results.Part(
        shard=plan.Shard(number=part.shard.number, of=part.shard.of), plan=part.plan, positions=part.positions
    )


def _row(row: format_1.Row, metric: plan.Metric) -> results.Row:
    return results.Row(
        group=_group(row.group),
        state=row.state,
        version=row.version,
        threshold=row.threshold,
        status=row.status,
        reason=row.reason,
        warnings=row.warnings,
        sides={role: _figures(figures) for role, figures in row.sides.items()},
        change=_interval(row.change) if row.change else None,
        verdict=row.verdict,
        processes=row.processes,
        steps=row.steps,
        has_cost_per_event=row.has_cost_per_event,
        limit=_budget(row.limit) if row.limit else None,
        budget=row.budget,
        accepted=row.accepted,
        calls=row.calls,
        checks=list(map(_check, row.checks)),
        tail=_tail(row.tail) if row.tail else None,
        memory=_memory(row.memory) if row.memory else None,
        switching=_switching(row.switching) if row.switching else None,
        residue=_interval(row.residue) if row.residue else None,
        host=_host(row.host) if row.host else None,
        straggler=_straggler(row.straggler) if row.straggler else None,
        uncompared=row.uncompared,
        causes=None if row.causes is None else list(map(_cause, row.causes)),
        horizon=_coverage(row.horizon) if row.horizon else None,
        total_overhead=_interval(row.total_overhead) if row.total_overhead else None,
        doubt=_doubt(row.doubt) if row.doubt else None,
        clocked_event=_interval(row.clocked_event) if row.clocked_event else None,
        readings=list(map(_reading, row.readings)),
        overhead_change=_interval(row.overhead_change) if row.overhead_change else None,
        members=row.members,
        threads=row.threads,
        metric=metric,
    )


def _group(group: format_1.Group) -> plan.GroupName:
    return plan.GroupName(
        suite=group.suite, case=group.case, params=group.params, feature=group.feature, device=group.device
    )


def _figures(figures: format_1.Figures) -> results.Figures:
    per_step = figures.instructions or figures.seconds
    assert per_step  # The format refuses figures that have neither.
    overhead = _interval(figures.overhead) if figures.overhead else None
    return results.Figures(per_step=_interval(per_step), overhead=overhead, events=figures.events)


def _interval(interval: format_1.Interval) -> results.Interval:
    return results.Interval(estimate=interval.estimate, low=interval.low, high=interval.high)


def _budget(budget: format_1.Budget) -> plan.Budget:
    return plan.Budget(limit=budget.limit, in_seconds=budget.in_seconds)


def _check(check: format_1.Check) -> results.Check:
    return results.Check(name=check.name, change=_interval(check.change), verdict=check.verdict)


def _reading(reading: format_1.Reading) -> results.Reading:
    return results.Reading(
        name=reading.name,
        threshold=reading.threshold,
        sides={role: _interval(value) for role, value in reading.sides.items()},
        change=_interval(reading.change) if reading.change else None,
        verdict=reading.verdict,
        limit=reading.limit,
        standing=reading.standing,
        notes=reading.notes,
        imports=[
            results.GrownImport(each.module, each.importer, each.seconds, each.is_new) for each in reading.imports
        ],
        with_torch=reading.with_torch,
    )


def _tail(tail: format_1.Tail) -> results.Tail:
    return results.Tail(p99=tail.p99, longest=tail.longest, steps=tail.steps)


def _memory(memory: format_1.Memory) -> results.Memory:
    return results.Memory(per_step=memory.per_step, per_event=memory.per_event, base_per_step=memory.base_per_step)


def _switching(switching: format_1.Switching) -> results.Switching:
    return results.Switching(
        enter=switching.enter,
        leave=switching.leave,
        leave_per_step=switching.leave_per_step,
        leave_per_event=switching.leave_per_event,
    )


def _host(host: format_1.Host) -> results.Enqueue:
    return results.Enqueue(
        seconds=host.seconds,
        waited=host.waited,
        synchronizes=host.synchronizes,
        bound=host.bound,
        headroom=host.headroom,
        overhead=_interval(host.overhead) if host.overhead else None,
        hidden=host.hidden,
        change=_interval(host.change) if host.change else None,
        verdict=host.verdict,
    )


def _straggler(straggler: format_1.Straggler) -> results.Straggler:
    return results.Straggler(
        rank=straggler.rank, seconds=straggler.seconds, ratio=_interval(straggler.ratio), machine=straggler.machine
    )


def _cause(cause: format_1.Cause) -> profiles.Cause:
    return profiles.Cause(
        kind=cause.kind,
        name=cause.name,
        file=cause.file,
        line=cause.line,
        base_calls=cause.base_calls,
        head_calls=cause.head_calls,
        seconds=cause.seconds,
    )


def _coverage(coverage: format_1.Coverage) -> results.Coverage:
    return results.Coverage(steps=coverage.steps, seconds=coverage.seconds)


def _doubt(doubt: format_1.Doubt) -> results.Doubt:
    return results.Doubt(blocks=doubt.blocks, more_seconds=doubt.more_seconds, missed_horizon=doubt.missed_horizon)


def _long_run(run: format_1.LongRun) -> samples.LongRun:
    return samples.LongRun(
        side=run.side,
        state=run.state,
        slices=list(map(_slice, run.slices)),
        wind_down=run.wind_down,
        teardown=run.teardown,
        spread=_spread(run.spread) if run.spread else None,
        took_turns=run.took_turns,
    )


def _process(process: format_1.Process) -> samples.Process:
    return samples.Process(
        side=process.side,
        state=process.state,
        slices=list(map(_slice, process.slices)),
        events=process.events,
        spread=_spread(process.spread) if process.spread else None,
        afterwards=list(map(_slice, process.afterwards)),
        hosts=list(map(_host_sample, process.hosts)),
        device=process.device,
    )


def _slice(piece: format_1.Slice) -> samples.Slice:
    return samples.Slice(
        steps=piece.steps,
        wall=piece.wall,
        enqueue=piece.enqueue,
        lead_steps=piece.lead_steps,
        lead=piece.lead,
        usage=_usage(piece.usage) if piece.usage else None,
        tail=piece.tail,
        instructions=piece.instructions,
    )


def _usage(usage: format_1.Usage) -> samples.Usage:
    return samples.Usage(
        thread_cpu=usage.thread_cpu, process_cpu=usage.process_cpu, queued=usage.queued, waits=usage.waits
    )


def _spread(spread: format_1.Spread) -> samples.Spread:
    return samples.Spread(steps=spread.steps, slowest=spread.slowest)


def _host_sample(host: format_1.HostSample) -> samples.Host:
    return samples.Host(steps=host.steps, own=host.own, waited=host.waited, cpu=host.cpu)
