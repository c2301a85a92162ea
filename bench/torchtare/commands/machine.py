"""Finds what a plan's groups can run on, and sets the bench up for them."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from torchtare.commands.obstacles import obstacle
from torchtare.commands.planning import Plan
from torchtare.model.jobs import Interpreter
from torchtare.model.plan import HEAD, Group
from torchtare.model.samples import Unmeasured
from torchtare.process import cores
from torchtare.process.gpu import GpuMonitor
from torchtare.sampling.context import Deadline
from torchtare.sampling.setup import RunContext
from torchtare.verify import inspection


class Site(NamedTuple):
    bench: RunContext
    interpreters: dict[str, Interpreter]
    """By side."""
    obstacles: dict[str, Unmeasured]
    """By group."""
    runnable: list[Group]


@contextlib.contextmanager
def opened(plan: Plan, groups: list[Group]) -> Iterator[Site]:
    """The bench's time starts now. Raises SetupError."""
    settings = plan.settings
    with_gpu = any(group.name.device == "cuda" for group in groups)
    found = inspection.interpreters(plan.pool, plan.sides, with_gpu=with_gpu)
    obstacles = {group.name.id: why for group in groups if (why := obstacle(group, found, settings))}
    runnable = [group for group in groups if group.name.id not in obstacles]
    gpu, counts = found[HEAD].gpu, settings.metric == "instructions"
    with cores.claim(max([1, *(group.cores_wanted(settings.threads) for group in runnable)])) as claimed:
        card = GpuMonitor(gpu) if gpu else None
        bench = RunContext(plan.pool, plan.sides, claimed, Deadline(settings.time), settings.lanes, counts, card)
        yield Site(bench, found, obstacles, runnable)
