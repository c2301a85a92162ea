"""The runs of an audit that are not timed: the one that records calls, and those that show what training comes to."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from torchtare.audit.model import Recording
from torchtare.engine.pace import MIN_WARM_UP
from torchtare.engine.programs import Program
from torchtare.model import protocol
from torchtare.model.jobs import PLAIN, UNCHANGED, Declaration
from torchtare.model.pieces import Removal, TrainingState
from torchtare.model.plan import Horizon

_SECONDS_IN_A_REQUEST = 0.5


def record(program: Program, horizon: Horizon) -> Recording:
    """Runs to the horizon or to the program's end. Raises Failed or OutOfTime."""
    setup, times = program.setup, list[int]()
    with setup.opened(PLAIN) as worker:
        setup.set_up(worker, replace(setup.job, finds_pieces=True), (PLAIN,))
        asked, end = 0, math.inf
        while len(times) == asked and (asked < MIN_WARM_UP + horizon.steps or time.monotonic() < end):
            setup.context.deadline.check()
            steps = math.ceil(_SECONDS_IN_A_REQUEST / program.pace.seconds) if asked >= MIN_WARM_UP else 1
            steps = steps if horizon.seconds else min(steps, MIN_WARM_UP + horizon.steps - asked)
            times += worker.ask(protocol.RecordCalls(steps))
            asked += steps
            end = time.monotonic() + horizon.seconds if asked <= MIN_WARM_UP else end
        root = worker.ask(protocol.ReadCalls())
    return Recording(root, range(MIN_WARM_UP, len(times)), sum(times[MIN_WARM_UP:]))


def training(program: Program, without: Removal, lengths: Sequence[int]) -> list[list[TrainingState]]:
    """Returns each rank's state after each of these runs of steps. Raises Failed or OutOfTime."""
    setup = program.setup
    setup.context.deadline.check()
    feature = Declaration({PLAIN: replace(UNCHANGED, removal=without)}, None)
    with setup.opened(PLAIN) as worker:
        setup.set_up(worker, replace(setup.job, feature=feature), (PLAIN,))
        return [worker.ask(protocol.ReadTraining(each), each * setup.group.timeout or None) for each in lengths]
