"""Carries out `trace`."""

from torchtare.commands.machine import open_machine
from torchtare.commands.planning import Plan
from torchtare.engine import setup, traces
from torchtare.errors import SetupError, UsageError
from torchtare.model.plan import Group
from torchtare.model.traces import Trace
from torchtare.process.launcher import Failed, Skipped

_MOST_LISTED = 20


def trace(plan: Plan) -> Trace:
    """Raises UsageError unless the plan holds one group, and SetupError if that records nothing."""
    group = _only(plan.groups)
    with open_machine(plan, [group]) as here:
        try:
            if why := here.obstacles.get(group.name.id):
                raise Skipped(why.reason)
            return traces.record(setup.ready(here.context, group, plan.sides[0]))
        except (Failed, Skipped) as error:
            raise SetupError(f"{group.name.id} cannot be traced: {error}") from None


def _only(groups: list[Group]) -> Group:
    """Where the groups differ only in their device, the CPU's is taken."""
    on_cpu = [group for group in groups if group.name.device == "cpu"]
    if len({tuple(group.name.parts[:-1]) for group in groups}) == 1:
        return (on_cpu or groups)[0]
    ids = [f"  {group.name.id}" for group in (on_cpu or groups)[:_MOST_LISTED]]
    more = ["  and more, which 'torchtare list' shows"] * (len(on_cpu or groups) > _MOST_LISTED)
    raise UsageError("\n".join(["trace follows one row; give -k enough of its id to tell it from:", *ids, *more]))
