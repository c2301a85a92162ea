"""Inspects a group on each side, and keeps the programs that are fit to be measured.

This is also where a program's later failure becomes the fate of its row.
"""

import contextlib
import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from torchtare.engine import fitting, pace, pairing
from torchtare.engine.context import RunContext
from torchtare.engine.programs import Program, ProgramFailed
from torchtare.engine.proofs import Verified, verify
from torchtare.engine.series import Measurement, Trial
from torchtare.errors import SetupError
from torchtare.model import protocol
from torchtare.model.jobs import PLAIN
from torchtare.model.plan import BASE, HEAD, Group, Side
from torchtare.model.samples import Unmeasured
from torchtare.process.launcher import Failed, Hung, Skipped

_USABLE_SHARE_OF_A_GPU = 0.9
_NO_ROOM = re.compile(
    "out of memory|OutOfMemory|_STATUS_ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED|busy or unavailable"
)
"""The last is the answer of a card in exclusive-process mode."""
_IS_TAKEN = re.compile(r"(?i)already (in use|running|exists)|File exists|\block|Resource temporarily unavailable")


class Lineup:
    def __init__(self, group: Group, context: RunContext, measurement: Measurement) -> None:
        self.group, self.context, self.measurement = group, context, measurement
        self.room_for: int | None = None
        """How many of its workers can be alive at once. Each holds its CUDA context and its locks, frozen or not."""
        self.is_narrowed = False
        """Whether it is a program that gets one core of the many that it may have, since it uses no more."""
        self.collide = False
        """Whether two of its processes have broken each other by running at the same time."""
        self._must_fire = True

    def inspect(self, cores: Sequence[int]) -> None:
        """Runs the proofs on both sides. A row that cannot be measured is dropped, with the reason."""
        context, measurement = replace(self.context, cores=list(cores or self.context.cores)), self.measurement
        if not (group := replace(self.group, selected=measurement.alive(self.group.selected))).selected:
            return
        sides = {side.role: side for side in context.sides}
        head = pairing.with_causes(group, sides[HEAD], verify(context, group, sides[HEAD]))
        if self._is_cut_otherwise(head):
            self.inspect(cores)
            return
        hopeless = all(not isinstance(head.problems.get(state), Skipped | None) for state in group.selected)
        base = verify(context, group, sides[BASE]) if BASE in sides and not hopeless else None
        if base and self._is_cut_otherwise(base):
            self.inspect(cores)
            return
        base = base and pairing.with_causes(group, sides[BASE], base, (sides[HEAD], head))
        plain = replace(group, feature=None, states=(PLAIN,), selected=(PLAIN,))
        plain_base = functools.cache(lambda: verify(context, plain, sides[BASE]))
        measurement.at_compile_time = head.at_compile_time
        self._must_fire = not (head.at_compile_time or head.silence or group.first_step)
        programs: list[Program] = []
        for state in group.selected:
            if paired := self._follow(state, pairing.pair(group, state, head, base, plain_base, is_gate=BASE in sides)):
                programs += (self._enlist(state, *each) for each in filter(None, [(head, state), paired.against]))
        if programs:
            self._line_up(programs, self._host(programs, sides.get(BASE)))
        if base and sides[BASE].root != sides[HEAD].root and sides[BASE].launch == sides[HEAD].launch:
            self._check_that_sides_differ(base, head)
        elif BASE not in sides and sides[HEAD].ref and sides[HEAD].import_path and programs:
            self._check_that_the_commit_ran(sides[HEAD])

    def after_failure(self, broken: ProgramFailed, others: int = 0, *, was_apart: bool = False) -> None:
        """A failure that may be due to the `others` in the trial only changes where the next trial is placed."""
        side, state = broken.program.key
        if others and self.room_for and self.room_for > 1 and _NO_ROOM.search(str(broken.error)):
            self.room_for = min(self.room_for, others + 1) // 2
        elif others and self.group.is_a_program and _IS_TAKEN.search(str(broken.error)):
            self.room_for = 1
        elif was_apart and any(each.inspection.used_io for each in self.measurement.programs.values()):
            self.collide = True
        elif side == HEAD:
            self.measurement.drop((state,), pairing.of_the_head(broken.error, is_gate=len(self.context.sides) > 1))
        else:
            self._follow(state, pairing.without_the_base(self.group, state, broken.error))
        if isinstance(broken.error, Hung):
            self.context.deadline.extend(self.group.timeout)  # One hang must not starve the other rows.

    def widen(self) -> None:
        """Gives a program all its cores again, since a further thread or process of it has begun to work."""
        self.is_narrowed = False
        self._give_cores(self.group.cores)

    def check_that_it_fired(self, trial: Trial) -> None:
        active = trial.processes.get((HEAD, "active"))
        if self._must_fire and active and active.events is not None and active.events <= 0:
            reason = "the feature did not fire: it recorded events when it was inspected, and none while it was timed"
            self.measurement.drop(self.group.states, Unmeasured("failed", reason))

    def _is_cut_otherwise(self, verified: Verified) -> bool:
        """Finds another step for a program that lacks the usual one. Both sides then have to be inspected again."""
        if (group := fitting.recut(self.group, verified.problems.values())) is None:
            return False
        self.group, self.measurement.horizon = group, group.horizon
        return True

    def _give_cores(self, cores: int | None) -> None:
        programs, group = self.measurement.programs, replace(self.group, cores=cores)
        programs.update({key: replace(each, setup=replace(each.setup, group=group)) for key, each in programs.items()})

    def _follow(self, state: str, decision: pairing.Pairing | Unmeasured) -> pairing.Pairing | None:
        if isinstance(decision, Unmeasured):
            self.measurement.drop((state,), decision)
            return None
        self.measurement.warn((state,), *decision.warnings)
        if decision.against is None:
            self.measurement.uncompared.add(state)
        return decision

    def _enlist(self, state: str, verified: Verified, runs_as: str) -> Program:
        measurement, setup, found = self.measurement, verified.setups[runs_as], verified.inspections[runs_as]
        measurement.packages.setdefault(setup.side.role, {}).update(verified.packages)
        measurement.warn((state,), *(warning for states, warning in verified.warnings if runs_as in states))
        if witness := verified.witness:
            events = witness.early_events if measurement.at_compile_time else witness.events_per_step
            measurement.events[setup.side.role] = events
        return Program(state, runs_as, setup, found, found.pace)

    def _line_up(self, programs: list[Program], host: Side | None) -> None:
        states = dict.fromkeys(each.state for each in programs)
        paces = pace.in_step({state: [each.pace for each in programs if each.state == state] for state in states})
        self.measurement.programs = {
            each.key: replace(each, setup=replace(each.setup, host=host), pace=paces[each.state]) for each in programs
        }
        self._fit_a_program()
        if (gpu := self.context.gpu) and self.group.name.device == "cuda":
            self.context.launcher.wait_for_ended_workers()
            self.turn_to_its_gpu()
            free, left = gpu.free(), min(each.inspection.loaded.gpu_free or 0 for each in programs)
            room = int(_USABLE_SHARE_OF_A_GPU * free / max(1, free - left))
            self.room_for = 1 if gpu.is_exclusive() else self.room_for or max(1, room)

    def turn_to_its_gpu(self) -> None:
        for uuid in {each.inspection.loaded.gpu for each in self.measurement.programs.values()} - {None}:
            if uuid and self.context.gpu:
                self.context.gpu.watch(uuid)

    def _fit_a_program(self) -> None:
        if not self.group.is_a_program:
            return
        programs = self.measurement.programs
        found = {key: each.inspection for key, each in programs.items()}
        for key, scale in fitting.scales({key: each.loaded.loads for key, each in found.items()}).items():
            programs[key] = replace(programs[key], scale=scale)
        self.room_for = 1 if any(each.loaded.holds_a_lock for each in found.values()) else None
        if self.group.has_all_cores and all(e.share_of_threads < pace.STRAY_SHARE_OF_THREADS for e in found.values()):
            self.is_narrowed = True
            self._give_cores(1)

    def _host(self, programs: list[Program], base: Side | None) -> Side | None:
        """The head's workers may be forks of the base's parent that swap the patched code in, if that proves to work.

        A patched function that torch calls while it is imported is not called again. Only long trials, which import
        the patched torch itself, would show what follows from that, so a row without them does not take this shortcut.
        """
        calling = (each for each in programs if each.key[0] == HEAD and any(each.inspection.calls.values()))
        if not (base and base.bodies_changed and self.group.horizon and (witness := next(calling, None))):
            return None
        hosted, steps = replace(witness.setup, host=base), witness.pace.whole(witness.pace.warm_up)
        with contextlib.suppress(Failed, Skipped, SetupError), hosted.opened(witness.runs_as) as worker:
            hosted.set_up(worker, hosted.job, (witness.runs_as,))
            calls = worker.ask(protocol.CountCalls(hosted.side.watched, max(1, steps)), 10 * self.group.timeout)
            return base if any(calls.values()) else None
        return None

    def _check_that_sides_differ(self, *sides: Verified) -> None:
        """Warns where sides that differ only in their source ran none of it."""
        if not any(side.packages or side.reads_a_change for side in sides):
            compared = set(self.group.states) - self.measurement.uncompared
            self._note_same_code(compared, "it loads no module from the sides' source, so both sides ran the same code")

    def _check_that_the_commit_ran(self, side: Side) -> None:
        """Warns where a past commit is measured by itself, and none of its files is used."""
        loaded = [each.inspection.loaded for each in self.measurement.programs.values()]
        if not any(
            Path(file).is_relative_to(side.root) for each in loaded for file in (*each.files.values(), *each.opened)
        ):
            warning = "it uses no file of the commit, so any commit would run the same code"
            self._note_same_code(self.group.states, warning)

    def _note_same_code(self, states: Collection[str], warning: str) -> None:
        if any(each.inspection.loaded.started_python for each in self.measurement.programs.values()):
            warning += ", unless the interpreter that it starts loads one"
        else:
            self.measurement.same_code.update(states)
        self.measurement.warn(self.group.states, warning)
