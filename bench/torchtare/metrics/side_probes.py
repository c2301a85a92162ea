"""Takes a feature's rows through the audit and the switching, and notes in their measurement what came of it."""

from collections.abc import Callable

from torchtare.metrics import audit, switching
from torchtare.model.jobs import Compilation
from torchtare.model.plan import BASE, HEAD
from torchtare.model.samples import Measurement
from torchtare.sampling.participants import Member, MemberFailed
from torchtare.sampling.setup import Setup
from torchtare.stats import memory, paths

_CONFIRMATIONS = 2


class SideCosts:
    def __init__(self, head: Setup, measurement: Measurement, members: list[Member], *, compiles: bool) -> None:
        self._head = head
        self._measurement = measurement
        self._members = {(member.side, member.state): member for member in members}
        self._compiles = compiles
        self._compilations: dict[str, Compilation] = {}

    def measure(self, on_failure: Callable[[MemberFailed], None]) -> str | None:
        """Returns the state in which a process goes on after `active`, if one can. Raises OutOfTime."""
        group, measurement, stopped = self._head.group, self._measurement, None
        for state in measurement.alive(group.selected):
            try:
                self._audit(state)
                stopped = self._switch() if state == "active" else None
            except MemberFailed as broken:
                on_failure(broken)
        if self._compilations:
            (baseline, usual), *others = self._compilations.items()
            for state, found in others:
                measurement.warn((state,), *paths.differences(baseline, usual, found))
        return stopped

    def _audit(self, state: str) -> None:
        """More memory on the head has to show again, for longer and in fresh processes, before it counts."""
        measurement = self._measurement
        members = [self._members[side, state] for side in (HEAD, BASE) if (side, state) in self._members]
        for attempt in range(1 + _CONFIRMATIONS):
            patience, has_time = audit.STARE if attempt else audit.GLANCE, self._head.bench.deadline.has_time
            found = {
                member.side: audit.examine(member, self._head.rhythm, patience, has_time, compiles=self._compiles)
                for member in members
            }
            if compilation := found[HEAD].compilation:
                self._compilations.setdefault(state, compilation)
            growth = {side: each.growth for side, each in found.items() if each.growth}
            if len(growth) < len(found):
                if not self._head.group.first_step:
                    measurement.warn((state,), "memory was not measured: that needs the malloc of glibc 2.33 or later")
                return
            looks = measurement.growth.setdefault(state, [])
            looks.append(growth)
            if not memory.is_suspect(looks, measurement.events):
                return

    def _switch(self) -> str | None:
        head, measurement = self._head, self._measurement
        stopped = head.group.states[-2]
        can_stop = (
            head.survey.can_stop and not head.unavailable(stopped) and head.launch(stopped) == head.launch("active")
        )
        if not can_stop or head.group.first_step or measurement.at_compile_time or head.bench.counts_instructions:
            return None
        switched = switching.cycles(self._members[HEAD, "active"], head.rhythm, stopped, compiles=self._compiles)
        measurement.cycles = switched.cycles
        if switched.graphs:
            measurement.warn(("active",), paths.SWITCH_RECOMPILES)
        if switched.stuck:
            measurement.warn(("active",), f"no residue was measured: the step fails after 'active' ({switched.stuck})")
            return None
        return stopped
