"""Runs each row's step once, in its state, and measures nothing."""

from torchtare.commands import planning
from torchtare.commands.machine import open_machine
from torchtare.engine import inspection, setup
from torchtare.model.samples import Unmeasured
from torchtare.process.launcher import Failed, Skipped
from torchtare.process.pool import open_pool
from torchtare.spec.loading import Request


def run(request: Request) -> Unmeasured | None:
    """Returns what stopped the first row that did not run. Raises UsageError or SetupError."""
    with open_pool() as pool:
        plan = planning.plan(request, None, pool)
        with open_machine(plan, plan.groups) as here:
            try:
                for group in here.runnable:
                    ready = setup.ready(here.context, group, plan.sides[0])
                    for state in group.selected:
                        if why := ready.unavailable(state):
                            raise Skipped(why)
                        inspection.first_output(ready, state)
            except (Failed, Skipped) as error:
                return Unmeasured("failed" if isinstance(error, Failed) else "skipped", str(error))
    return next(iter(here.obstacles.values()), None)
