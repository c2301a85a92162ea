"""Converts a run to the stored format. Each field is named, so that mypy notices when an internal one changes."""

from torchtare.model import plan, profiles, results, samples
from torchtare.store import format_1


def convert(run: results.Run) -> format_1.Run:
    return format_1.Run(
        id=run.id,
        started=run.started,
        seconds=run.seconds,
        confidence=run.confidence,
        environment=_environment(run.environment),
        sides={role: _side(side) for role, side in run.sides.items()},
        rows=[_row(row) for row in run.rows],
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
        time_spent={str(stage): seconds for stage, seconds in run.time_spent.items()},
        time_to_reach=run.time_to_reach,
        busy_share=run.busy_share,
    )


def _environment(environment: results.Environment) -> format_1.Environment:
    return format_1.Environment(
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
        card=_gpu_record(environment.gpu_record) if environment.gpu_record else None,
    )


def _gpu_record(gpu: results.GpuRecord) -> format_1.Card:
    return format_1.Card(gpu.driver, gpu.cuda, gpu.memory, gpu.clocks, gpu.top_clock, gpu.memory_clock)


def _side(side: results.SideRecord) -> format_1.Side:
    return format_1.Side(
        side.label, side.commit, side.committed_at, side.packages, side.python, side.torch, side.revision
    )


def _part(part: results.Part) -> format_1.Part:
    return format_1.Part(
        shard=format_1.Shard(part.shard.number, part.shard.of), plan=part.plan, positions=part.positions
    )


def _row(row: results.Row) -> format_1.Row:
    return format_1.Row(
        group=_group(row.group),
        state=row.state,
        version=row.version,
        threshold=row.threshold,
        status=row.status,
        reason=row.reason,
        warnings=row.warnings,
        sides={role: _figures(figures, row.metric) for role, figures in row.sides.items()},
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
    )


def _group(group: plan.GroupName) -> format_1.Group:
    return format_1.Group(group.suite, group.case, group.params, group.feature, group.device)


def _figures(figures: results.Figures, metric: plan.Metric) -> format_1.Figures:
    return format_1.Figures(
        seconds=_interval(figures.per_step) if metric == "time" else None,
        overhead=_interval(figures.overhead) if figures.overhead else None,
        events=figures.events,
        instructions=_interval(figures.per_step) if metric == "instructions" else None,
    )


def _interval(interval: results.Interval) -> format_1.Interval:
    return format_1.Interval(interval.estimate, interval.low, interval.high)


def _budget(budget: plan.Budget) -> format_1.Budget:
    return format_1.Budget(budget.limit, budget.in_seconds)


def _check(check: results.Check) -> format_1.Check:
    return format_1.Check(name=check.name, change=_interval(check.change), verdict=check.verdict)


def _reading(reading: results.Reading) -> format_1.Reading:
    return format_1.Reading(
        name=reading.name,
        threshold=reading.threshold,
        sides={role: _interval(value) for role, value in reading.sides.items()},
        change=_interval(reading.change) if reading.change else None,
        verdict=reading.verdict,
        limit=reading.limit,
        standing=reading.standing,
        notes=reading.notes,
        imports=[
            format_1.GrownImport(each.module, each.importer, each.seconds, each.is_new) for each in reading.imports
        ],
        with_torch=reading.with_torch,
    )


def _tail(tail: results.Tail) -> format_1.Tail:
    return format_1.Tail(tail.p99, tail.longest, tail.steps)


def _memory(memory: results.Memory) -> format_1.Memory:
    return format_1.Memory(memory.per_step, memory.per_event, memory.base_per_step)


def _switching(switching: results.Switching) -> format_1.Switching:
    return format_1.Switching(switching.enter, switching.leave, switching.leave_per_step, switching.leave_per_event)


def _host(host: results.Enqueue) -> format_1.Host:
    return format_1.Host(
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


def _straggler(straggler: results.Straggler) -> format_1.Straggler:
    return format_1.Straggler(
        rank=straggler.rank, seconds=straggler.seconds, ratio=_interval(straggler.ratio), machine=straggler.machine
    )


def _cause(cause: profiles.Cause) -> format_1.Cause:
    return format_1.Cause(
        cause.kind, cause.name, cause.file, cause.line, cause.base_calls, cause.head_calls, cause.seconds
    )


def _coverage(coverage: results.Coverage) -> format_1.Coverage:
    return format_1.Coverage(steps=coverage.steps, seconds=coverage.seconds)


def _doubt(doubt: results.Doubt) -> format_1.Doubt:
    return format_1.Doubt(blocks=doubt.blocks, more_seconds=doubt.more_seconds, missed_horizon=doubt.missed_horizon)


def _long_run(run: samples.LongRun) -> format_1.LongRun:
    return format_1.LongRun(
        side=run.side,
        state=run.state,
        slices=list(map(_slice, run.slices)),
        wind_down=run.wind_down,
        teardown=run.teardown,
        spread=_spread(run.spread) if run.spread else None,
        took_turns=run.took_turns,
    )


def _process(process: samples.Process) -> format_1.Process:
    return format_1.Process(
        side=process.side,
        state=process.state,
        slices=list(map(_slice, process.slices)),
        events=process.events,
        spread=_spread(process.spread) if process.spread else None,
        afterwards=list(map(_slice, process.afterwards)),
        hosts=list(map(_host_sample, process.hosts)),
        device=process.device,
    )


def _slice(piece: samples.Slice) -> format_1.Slice:
    return format_1.Slice(
        piece.steps,
        piece.wall,
        piece.enqueue,
        piece.lead_steps,
        piece.lead,
        _usage(piece.usage) if piece.usage else None,
        piece.tail,
        piece.instructions,
    )


def _usage(usage: samples.Usage) -> format_1.Usage:
    return format_1.Usage(usage.thread_cpu, usage.process_cpu, usage.queued, usage.waits)


def _spread(spread: samples.Spread) -> format_1.Spread:
    return format_1.Spread(spread.steps, spread.slowest)


def _host_sample(host: samples.Host) -> format_1.HostSample:
    return format_1.HostSample(host.steps, host.own, host.waited, host.cpu)
