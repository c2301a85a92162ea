"""Proves, before a group is timed on a side, that the timing will mean what it says."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchtare.engine import inspection, setup
from torchtare.engine.context import RunContext
from torchtare.errors import SetupError, in_one_line
from torchtare.model import protocol
from torchtare.model.jobs import Reference, Workload
from torchtare.model.plan import HEAD, Group, Side
from torchtare.model.workloads import AsvBenchmark
from torchtare.process.launcher import Failed, Hung, Skipped
from torchtare.sides import existing, isolation

Problem = Failed | Skipped | SetupError
_REPEATS_OF_AN_OUTPUT_ON_A_GPU = 5
"""An output that falls on either side of the tolerance at random then fails under one run in 2,000."""


class BrokenSetup(Failed):
    """The side has the code, and the project's configuration keeps the side from running it."""


@dataclass
class Verified:
    """What one side can run of a group. The mappings are by state."""

    setups: dict[str, setup.Setup] = field(default_factory=dict)
    inspections: dict[str, inspection.Inspection] = field(default_factory=dict)
    problems: dict[str, Problem] = field(default_factory=dict)
    warnings: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    """Each warning comes with the states that it is about."""
    packages: dict[str, str] = field(default_factory=dict)
    reads_a_change: bool = False
    """Whether it opened a file, other than a module, in which the sides differ."""
    silence: str | None = None
    """How the head's feature failed to fire. Whether that can be accepted depends on the base."""
    at_compile_time: bool = False

    @property
    def witness(self) -> inspection.Inspection | None:
        """The inspection of the state whose events are counted."""
        return next(
            (self.inspections[state] for state, each in self.setups.items() if state == each.survey.witness), None
        )


def verify(context: RunContext, group: Group, side: Side) -> Verified:
    """A state that breaks fails its own row. A proof that does not hold fails every row of the group.

    The file that both sides are meant to run may import a name that this side lacks. The side then runs its own.
    """
    verified = _verify(context, group, side)
    cannot_import = any(type(each) is Failed and "in <module>" in str(each) for each in verified.problems.values())
    if cannot_import and (own := _own_workload(group, side)):
        again = _verify(context, replace(group, workload=own), side)
        if len(again.problems) < len(verified.problems):
            again.warnings.append(
                (group.states, f"the {side.role} cannot import the file that defines it, and ran its own copy")
            )
            return again
    return verified


def _own_workload(group: Group, side: Side) -> Workload | None:
    own = group.own_workload
    if isinstance(own, AsvBenchmark) and (side.role != HEAD or side.ref):
        return existing.on_side(own, side)
    return own if isinstance(own, Reference) and own != group.workload and side.role != HEAD else None


def _verify(context: RunContext, group: Group, side: Side) -> Verified:
    verified = Verified()
    try:
        _Checks(setup.ready(context, group, side), verified).run()
    except (Failed, Skipped, SetupError) as error:
        if isinstance(error, Hung):
            context.deadline.extend(group.timeout)  # One hang must not starve the other rows.
        verified.problems = dict.fromkeys(group.states, error) | verified.problems
    for done in verified.inspections.values():
        if done.output:
            shutil.rmtree(done.output, ignore_errors=True)
    return verified


class _Checks:
    def __init__(self, ready: setup.Setup, verified: Verified) -> None:
        self._setup = ready
        self._group = ready.group
        self._verified = verified
        self._inspections = verified.inspections

    def run(self) -> None:
        for state in self._group.states:
            if state in (*self._group.selected, self._setup.survey.witness):
                self._try(state)
        self._check_code()
        self._check_cores()
        if self._group.feature and self._inspections:
            if self._setup.side.role == HEAD:
                self._check_events()
            self._check_outputs()

    def _try(self, state: str) -> None:
        group, verified = self._group, self._verified
        if reason := self._setup.unavailable(state):
            verified.problems[state] = Skipped(reason)
            return
        audited = replace(self._setup, imports=replace(self._setup.imports, audited=True))
        try:
            self._inspections[state] = inspection.inspect(
                audited, state, keep_output=group.check_output and bool(group.feature)
            )
        except Failed as error:
            # Each hang costs a whole timeout, and a state that is no row could not fail the run by itself.
            if isinstance(error, Hung) or (state not in group.selected and self._setup.side.role == HEAD):
                raise type(error)(f"in its '{state}' state: {error}") from None
            verified.problems[state] = error
        else:
            verified.setups[state] = self._setup
            verified.warnings += (((state,), note) for note in self._inspections[state].notes)

    def _check_code(self) -> None:
        side, threads = self._setup.side, self._setup.job.threads
        for state, done in self._inspections.items():
            found = self._group, side, self._setup.context.sides, done.loaded
            if reason := isolation.leak(*found):
                raise Failed(reason) if isolation.borrows_only_new_code(*found) else BrokenSetup(reason)
            self._verified.reads_a_change |= isolation.reads_a_change(self._group, side, done.loaded)
            self._verified.packages.update(isolation.own_packages(self._group, side, done.loaded))
            self._verified.packages.update(existing.own_files(self._setup.job.workload, side, done.loaded))
            if threads and done.loaded.threads != threads:
                self._warn(f"the workload runs {done.loaded.threads} threads, not {threads}; set 'threads'", state)

    def _check_cores(self) -> None:
        group, had = self._group, len(self._setup.cores)
        if group.local_processes > 1 and 0 < had < (wanted := group.cores_wanted(self._setup.job.threads or 1)):
            self._warn(f"its {group.processes} ranks want {wanted} cores and share {had}, so they queue", *group.states)

    def _check_events(self) -> None:
        verified, state = self._verified, self._setup.survey.witness
        if (witness := verified.witness) is None:
            why = f"no '{state}' state ran to show that the feature fires" if state else "its events are not counted"
            self._warn(f"unverified: {why}", *self._group.states)
            return
        if witness.silent_members:
            silent = " and ".join(f"'{name}'" for name in witness.silent_members)
            verified.silence = (
                f"the feature did not fire: {silent} recorded no event in the steps of its '{state}' state"
            )
            return
        if witness.events_per_step <= 0:
            if self._group.first_step or not (witness.early_events > 0 and witness.loaded.compiled):
                verified.silence = self._silence(witness)
                return
            verified.at_compile_time = True
            self._warn("it acts at compile time: events are the total of set-up and warm-up", "idle", "active")
        if "absent" in self._inspections:
            self._check_removed()

    def _silence(self, witness: inspection.Inspection) -> str:
        survey, first_step = self._setup.survey, self._group.first_step
        when = "at all" if witness.early_events <= 0 else "after set-up" if first_step else "after warm-up"
        hints = [f"it needs {survey.fires_on}"] if survey.fires_on else []
        hints += [] if first_step else ["if it fires only rarely, set 'period' or 'slice'"]
        silence = f"the feature did not fire: it recorded no event {when} in its '{survey.witness}' state"
        return "; ".join([silence, *hints])

    def _check_removed(self) -> None:
        witness = self._setup.survey.witness
        assert witness
        try:
            both = inspection.inspect(self._setup, witness, "absent")
        except Hung:
            raise
        except (Failed, Skipped) as error:
            cause = in_one_line(error)
            self._warn(f"unverified: 'absent' cannot be entered within '{witness}' ({cause})", "absent")
            return
        if both.early_events or both.events_per_step:
            raise Failed(f"the feature was not removed: its 'absent' state recorded events when '{witness}' listened")

    def _check_outputs(self) -> None:
        (first, reference), *others = self._inspections.items()
        for state, done in others:
            if difference := self._difference(reference.output, done.output):
                if not self._always_differs(first, state):
                    message = "the step's output differs from one run to the next, so states were not compared"
                    self._warn(message, *self._group.states)
                    return
                raise Failed(
                    f"the step's output differs between '{first}' and '{state}' ({difference}); "
                    "if that is meant, set 'check_output: false'"
                )

    def _always_differs(self, first: str, other: str) -> bool:
        """Many kernels are not deterministic, and an output near the tolerance then agrees with itself now and then."""

        def differs(state: str) -> bool:
            return bool(self._difference(self._inspections[first].output, inspection.first_output(self._setup, state)))

        if self._group.name.device == "cpu":
            return not differs(first)
        return all(not differs(first) and differs(other) for _ in range(_REPEATS_OF_AN_OUTPUT_ON_A_GPU))

    def _difference(self, expected: Path | None, actual: Path | None) -> str | None:
        if expected is None:
            return None
        with setup.on_each_machine(self._setup.context, self._group, self._setup.side) as worker:
            return worker.ask(protocol.CompareOutputs(str(expected), str(actual)))

    def _warn(self, warning: str, *states: str) -> None:
        self._verified.warnings.append((states, warning))
