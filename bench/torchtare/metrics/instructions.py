"""The instructions of a step, counted by callgrind, in place of its time."""

from torchtare.errors import SetupError, UsageError
from torchtare.metrics.step import StepQuantity
from torchtare.model.plan import Group
from torchtare.model.samples import Unmeasured
from torchtare.process import valgrind
from torchtare.sampling import samplers
from torchtare.verify.lineup import Lineup

UNTRUSTED = "the step may wait, or use threads or other processes, and a count of instructions cannot be trusted there"


class Instructions(StepQuantity):
    name = "instructions"
    parents_have_bias = False

    def check_usable(self, groups: list[Group]) -> None:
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

    def obstacle(self, group: Group) -> str | None:
        if group.name.device == "cuda":
            return "instructions are counted on the CPU alone"
        return "instructions are counted in one process alone" if group.processes > 1 else None

    def sampler(self, group: Group) -> samplers.Sampler:
        return samplers.counted

    def probe(self, lineup: Lineup) -> None:
        """Import torch under callgrind. Like the usual import, that does not count against the run's time."""
        for participant, done in lineup.dry_runs.items():
            if not done.only_computes:
                lineup.measurement.warn((participant.state,), UNTRUSTED)
        try:
            with lineup.context.deadline.paused():
                lineup.context.launcher.wait_until_ready(lineup.launches(counted=True))
        except SetupError as error:
            lineup.measurement.drop(lineup.group.states, Unmeasured("failed", f"under valgrind: {error}"))
