"""Runs each row's step once, in its state, and measures nothing."""

from torchtare.commands import machine as benches
from torchtare.commands import planning
from torchtare.model.samples import Unmeasured
from torchtare.process.workers import Failed, Skipped, open_pool
from torchtare.sampling import setup
from torchtare.spec.loading import Request
from torchtare.verify import dry_run


def rehearse(request: Request) -> Unmeasured | None:
    """What stopped the first row that did not run. Raises UsageError or SetupError."""
    with open_pool() as pool:
        plan = planning.plan(request, None, pool)
        with benches.opened(plan, plan.groups) as site:
            try:
                for group in site.runnable:
                    ready = setup.ready(site.bench, group, plan.sides[0])
                    for state in group.selected:
                        if why := ready.unavailable(state):
                            raise Skipped(why)
                        dry_run.first_output(ready, state)
            except (Failed, Skipped) as error:
                return Unmeasured("failed" if isinstance(error, Failed) else "skipped", str(error))
    return next(iter(site.obstacles.values()), None)
