"""Finds the rank that the others wait for.

Collectives give all ranks the same wall time, so we compare the time that each rank spends outside its waits.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchtare.engine.quantity import MOST_TRIALS_FOR_A_FINDING, Quantity
from torchtare.engine.series import Need, Series
from torchtare.engine.trial import Extra
from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Straggler
from torchtare.model.samples import Host, Process
from torchtare.quantities.host import time_hosts
from torchtare.stats.intervals import Risk, interval

_MIN_SHARE_OF_STEP = 0.05


class Stragglers(Quantity):
    name = "straggler"

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        processes = series.processes((HEAD, state))
        found = suspect(processes, series.risk)
        if found and found.ratio.low <= 1 and len(processes) < MOST_TRIALS_FOR_A_FINDING:
            yield Need(((HEAD, state),), "short", 1)

    def extra(self, series: Series) -> Extra | None:
        group = series.group
        if group.processes == 1 or group.first_step or group.name.device == "cuda":  # On a GPU, HostTime does this.
            return None
        return lambda trial: time_hosts(trial, [each for each in trial.members if each.samples.side == HEAD])

    def added_to(self, row: Row, series: Series) -> Row:
        found = suspect(series.processes((HEAD, row.state)), series.risk)
        if not (found and found.ratio.low > 1):
            return row
        machines = series.group.machines
        return replace(row, straggler=replace(found, machine=machines[found.rank] if machines else None))


def suspect(processes: Sequence[Process], risk: Risk) -> Straggler | None:
    """Returns the rank that is notably behind the others, if any.

    It is a proven straggler once its ratio's interval lies above 1. CPU time is tried second, because Python does not
    see some waits, such as those in DDP's backward pass.
    """
    worlds = [process.hosts for process in processes if len(process.hosts) > 1]
    found = [each for field in ("own", "cpu") if len(worlds) > 1 and (each := _slowest(worlds, field, risk))]
    return next((each for each in found if each.ratio.low > 1), found[0] if found else None)


def _slowest(worlds: Sequence[Sequence[Host]], field: str, risk: Risk) -> Straggler | None:
    times = [[max(1, getattr(host, field)) / host.steps / 1e9 for host in hosts] for hosts in worlds]
    rank = max(range(len(times[0])), key=lambda rank: statistics.geometric_mean(each[rank] for each in times))
    pairs = [(each[rank], statistics.median(each[:rank] + each[rank + 1 :])) for each in times]
    behind = statistics.fmean(own - others for own, others in pairs)
    step = statistics.fmean((hosts[rank].own + hosts[rank].waited) / hosts[rank].steps / 1e9 for hosts in worlds)
    # We picked the slowest of several ranks, so the risk is divided among them.
    ratio = interval([own / others for own, others in pairs], Risk(risk.above / len(times[0]), risk.above))
    return Straggler(rank, behind, ratio) if behind > _MIN_SHARE_OF_STEP * step else None
