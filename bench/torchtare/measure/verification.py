"""Proves, before a group is timed, that the timing will mean what it says."""

from pathlib import Path

from torchtare.measure import pacing, trial
from torchtare.measure.setup import Setup
from torchtare.measure.workers import Failed, Hung, Skipped
from torchtare.model.jobs import Launch
from torchtare.model.plan import HEAD, Group, Side
from torchtare.model.samples import Measurement, Unmeasured
from torchtare.sides import isolation


def failure(side: Side, reason: object) -> Unmeasured:
    return Unmeasured("failed", str(reason) if side.role == HEAD else f"on the {side.role}: {reason}")


class Verification:
    """A state that breaks costs its own row. Raises Failed, or Skipped, when no row can be trusted."""

    def __init__(self, group: Group, measurement: Measurement, setup: Setup, sides: list[Side]) -> None:
        self._group = group
        self._measurement = measurement
        self._setup = setup
        self._sides = sides
        self._trials: dict[str, trial.Trial] = {}

    def run(self) -> dict[str, pacing.Pace]:
        try:
            self._try_each_state()
            self._check_code()
            if self._group.feature and self._trials:
                self._check_events()
                self._check_outputs()
        finally:
            for done in self._trials.values():
                if done.output:
                    done.output.unlink(missing_ok=True)
        return {state: done.pace for state, done in self._trials.items()}

    def _try_each_state(self) -> None:
        group, measurement = self._group, self._measurement
        for state, reason in self._setup.unavailable.items():
            measurement.drop((state,), Unmeasured("skipped", reason))
        wanted = tuple(state for state in group.states if state in (*group.selected, "active"))
        for state in measurement.alive(wanted):
            try:
                done = trial.run(self._setup, state, keep_output=group.check_output and bool(group.feature))
            except Failed as error:
                # Each hang costs a whole timeout, and a state that is no row could not fail the run itself.
                if isinstance(error, Hung) or state not in group.selected:
                    raise error.in_state(state) from None
                measurement.drop((state,), failure(self._setup.side, error))
            else:
                self._trials[state] = done
                measurement.warn((state,), *done.notes)

    def _check_code(self) -> None:
        group, side, threads = self._group, self._setup.side, self._setup.job.threads
        packages = self._measurement.packages.setdefault(side.role, {})
        for state, done in self._trials.items():
            if reason := isolation.leak(group, side, self._sides, done.loaded):
                raise Failed(reason)
            packages.update(isolation.own_packages(group, side, done.loaded))
            if done.loaded.threads != threads:
                message = f"the workload runs {done.loaded.threads} threads, not {threads}; set 'threads' to match"
                self._measurement.warn((state,), message)

    def _check_events(self) -> None:
        measurement, role = self._measurement, self._setup.side.role
        active = self._trials.get("active")
        if active is None:
            measurement.warn(self._group.states, "unverified: no 'active' state ran to show that the feature fires")
            return
        if role == HEAD and active.events_per_step <= 0:
            if not (active.early_events > 0 and active.loaded.compiled):
                when = "after warm-up" if active.early_events > 0 else "at all"
                raise Failed(f"the feature did not fire: it recorded no event {when} in its 'active' state")
            measurement.at_compile_time = True
            measurement.warn(("idle", "active"), "it acts at compile time: events are the total of set-up and warm-up")
        measurement.events[role] = active.early_events if measurement.at_compile_time else active.events_per_step
        if role == HEAD and "absent" in self._trials:
            self._check_removed()

    def _check_removed(self) -> None:
        try:
            both = trial.run(self._setup, "active", "absent")
        except Hung:
            raise
        except (Failed, Skipped) as error:
            cause = str(error).splitlines()[-1]
            self._measurement.warn(("absent",), f"unverified: 'absent' cannot be entered within 'active' ({cause})")
            return
        if both.early_events or both.events_per_step:
            raise Failed("the feature was not removed: its 'absent' state recorded events when 'active' listened")

    def _check_outputs(self) -> None:
        (first, reference), *others = self._trials.items()
        for state, done in others:
            if difference := self._difference(reference.output, done.output):
                if self._difference(reference.output, trial.first_output(self._setup, first)):
                    message = "the step's output differs from one run to the next, so states were not compared"
                    self._measurement.warn(self._group.states, message)
                    return
                raise Failed(
                    f"the step's output differs between '{first}' and '{state}' ({difference}); "
                    "if that is meant, set 'check_output: false'"
                )

    def _difference(self, expected: Path | None, actual: Path | None) -> str | None:
        if expected is None:
            return None
        with self._setup.workshop.worker(Launch(), self._group.timeout, pinned=False) as worker:
            difference: str | None = worker.ask("difference", str(expected), str(actual))
        return difference
