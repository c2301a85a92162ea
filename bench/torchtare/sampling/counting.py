"""A replicate that counts instructions. Counts do not depend on the machine's speed, so nothing takes turns."""

import contextlib
import math
import random
from collections.abc import Callable, Sequence

from torchtare.model.samples import Replicate
from torchtare.sampling.context import OutOfTime
from torchtare.sampling.pacing import Rhythm
from torchtare.sampling.participants import Member, Player

# Both in seconds at full speed.
_WARM_UP, _COUNTED = 0.02, 0.04
_SPECIALIZED = 10
"""Calls after which Python has rewritten a function's bytecode."""


def replicate(
    members: Sequence[Member], rhythm: Rhythm, draw: random.Random, has_time: Callable[[], bool]
) -> Replicate:
    """All run the same steps, from a place that varies, so that what recurs in the workload hits them alike."""
    paces = [member.pace for member in members]
    seconds, period = max(pace.seconds for pace in paces), max(pace.period for pace in paces)
    settling = max(pace.warm_up for pace in paces) + min(_SPECIALIZED, int(_WARM_UP / seconds))
    wanted = max(2, math.ceil(_COUNTED / seconds), *(pace.fewest_steps for pace in paces))
    steps = rhythm.whole(Rhythm(period).whole(wanted))
    warm_up = rhythm.whole(settling + draw.randrange(max(wanted, period)))
    if not any(pace.warm_up for pace in paces):  # measure: first_step
        steps, warm_up = 1, 0
    counted = []
    for member in members:
        if not has_time():
            raise OutOfTime
        with contextlib.ExitStack() as stack:
            player = Player(member, stack)
            player.get_ready(member.pace.runs(warm_up))
            counted.append(player.finish([player.ask("count", steps)]))
    return counted
