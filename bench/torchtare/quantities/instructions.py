"""The instructions of a step, counted by callgrind, in place of its time."""

from collections.abc import Sequence
from dataclasses import replace

from torchtare.engine.lineup import Lineup
from torchtare.errors import SetupError, UsageError
from torchtare.model.plan import Group
from torchtare.model.samples import Unmeasured
from torchtare.process import valgrind
from torchtare.quantities.step import Step

UNTRUSTED = "the step may wait, or use threads or other processes, and a count of instructions cannot be trusted there"


class Instructions(Step):
    def after_the_inspections(self, lineup: Lineup, cores: Sequence[int]) -> None:
        """Imports torch under callgrind. Like the usual import, that does not count against the run's time."""
        programs = lineup.measurement.programs.values()
        lineup.measurement.warn(tuple(each.state for each in programs if not each.inspection.only_computes), UNTRUSTED)
        try:
            with lineup.context.deadline.paused():
                lineup.context.launcher.wait_until_ready({replace(each.launch, counted=True) for each in programs})
        except SetupError as error:
            lineup.measurement.drop(lineup.group.states, Unmeasured("failed", f"under valgrind: {error}"))


def check_usable(groups: list[Group]) -> None:
    """Raises UsageError if this machine, or a setting of a group, rules counting out."""
    timed = [
        f"{group.suite_file}: the budget of {group.name.row_id(state)} is a time, which --metric instructions "
        "does not measure; write it as a percentage, or leave the row out with -k"
        for group in groups
        for state, budget in group.budgets.items()
        if budget.in_seconds and state in group.selected
    ]
    if timed:
        raise UsageError(*timed)
    valgrind.command()  # This raises if valgrind is missing.


def obstacle(group: Group) -> str | None:
    """Why the group has to be skipped, if it has to."""
    if group.name.device == "cuda":
        return "instructions are counted on the CPU alone"
    return "instructions are counted in one process alone" if group.processes > 1 else None
