"""Decides where the processes of a trial run, and with that how they are billed.

Two processes can be compared only if they meet the machine at the same speeds, which change within milliseconds.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

import psutil

from torchtare.engine.pace import REAL_SHARE_OF_THREADS, STRAY_SHARE_OF_THREADS, share_of_other_threads
from torchtare.engine.programs import Program
from torchtare.engine.series import Kind
from torchtare.model.plan import Horizon
from torchtare.model.samples import Process

Mode = Literal["together", "apart", "turns"]
"""How the processes step in each round.

- Together, they step at once on one core. The kernel interleaves them, and each is billed its own CPU time.
- Apart, two step at once on a core each, and swap cores after every round. The clock then runs as in a program.
- In turns, one at a time has the cores or the GPU and the others are frozen. Its waits are billed too.
"""
_SECONDS_TO_AVERAGE = 10
_MOST_BYTES_IN_A_LANE = 1 << 30
"""Free memory alone will not do as a limit, since it ignores that of a container."""


class Placement(NamedTuple):
    mode: Mode
    most: int
    """The most processes that may be alive at once."""
    starts_at_once: bool
    """Whether they may also set up at the same time, which gives them the same mix of fast and slow memory."""
    is_alone: bool
    """Whether nothing else may run meanwhile."""
    can_share: bool = False
    """Whether two that are to be apart may step together if there is no second core. Otherwise they take turns."""

    @property
    def lanes(self) -> int:
        return 2 if self.mode == "apart" else 1

    def on(self, lanes: int) -> "Placement":
        return self if lanes >= self.lanes else self._replace(mode="together" if self.can_share else "turns")


def place(programs: Collection[Program], kind: Kind, *, room_for: int | None, collide: bool) -> Placement:
    """`room_for` is how many can be alive at once. `collide` says that two have broken each other while apart."""
    found, setup = [each.inspection for each in programs], next(iter(programs)).setup
    group, has_company = setup.group, len(programs) > 1
    room = min(_MOST_BYTES_IN_A_LANE, psutil.virtual_memory().available / 2 / setup.context.lanes)
    is_small = sum(each.loaded.memory for each in found) < room
    # Processes that run at once slow each other down. A ratio can bear that, and a limit on a time cannot.
    may_overlap = has_company and room_for != 1 and not group.has_all_cores
    may_overlap &= not (group.slice or group.limits.keys() - {"peak_memory"})
    # Each has the timeout to itself, though it has only a share of the core.
    in_time = sum(each.pace.seconds + each.pace.start_up for each in programs) < group.timeout / 4
    computes = may_overlap and in_time and all(each.only_computes and not each.io_in_steps for each in found)
    is_tame = computes and not any(each.used_io for each in found)
    is_alone = not (is_tame and is_small)
    # On a shared core the clock runs on while the others step, so work that a timer starts would count many times.
    tells_the_time = any(each.tells_the_time for each in found)
    # Two cores halve the wait for a pair, and their differences average out over a long horizon.
    horizon, pace = group.horizon or Horizon(0, 0), min(each.pace.seconds for each in programs)
    is_worth_two = (
        kind == "long" and len(programs) == 2 and max(horizon.seconds, horizon.steps * pace) >= _SECONDS_TO_AVERAGE
    )
    if kind != "short" and may_overlap and setup.has_one_core and not collide and (tells_the_time or is_worth_two):
        return Placement("apart", 2, not any(each.used_io for each in found), is_alone, computes)
    most = room_for or (len(programs) if is_small else 2)
    return Placement("together" if computes else "turns", most, is_tame, is_alone)


def was_misplaced(placement: Placement, samples: Process, *, was_narrowed: bool) -> bool:
    """Whether a thread or a child has begun to work in a process that was given one core since it used no more."""
    timed = [each for each in samples.slices if each.instructions is None]
    most = REAL_SHARE_OF_THREADS if samples.wind_down is None else STRAY_SHARE_OF_THREADS
    return (placement.mode == "together" or was_narrowed) and share_of_other_threads(timed) > most
