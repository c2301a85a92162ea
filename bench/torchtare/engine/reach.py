"""Finds the rows that reach a patch to torch, so that no time is spent on the others."""

from collections.abc import Iterable
from dataclasses import replace

from torchtare.engine import setup
from torchtare.engine.context import RunContext
from torchtare.engine.pace import MIN_WARM_UP
from torchtare.errors import SetupError
from torchtare.model import protocol
from torchtare.model.plan import Group
from torchtare.process.launcher import Failed, Skipped

NOT_REACHED = "it calls none of the functions that the patch changes; name it with -k to measure it anyway"
_SECONDS_OF_STEPS = 0.1

Reach = dict[str, bool | None]
"""For each state, whether it calls a changed function. None means that this could not be told."""


def of_group(context: RunContext, group: Group) -> Reach:
    """The head's functions are looked for on the head, and those that it has removed on the base."""
    found: dict[str, list[bool | None]] = {state: [] for state in group.selected}
    for side in (each for each in context.sides if each.watched):
        try:
            ready = setup.ready(context, group, side)
        except (Failed, Skipped, SetupError):
            return dict.fromkeys(group.selected)
        for state, answers in found.items():
            answers.append(None if ready.unavailable(state) else calls_a_change(replace(ready, inherits=False), state))
    return {state: True if any(each) else None if None in each else False for state, each in found.items()}


def calls_a_change(ready: setup.Setup, state: str) -> bool | None:
    """Watches set-up, a few steps and clean-up. What goes wrong here is left for the proofs to report."""
    group, timeout = ready.group, 10 * ready.group.timeout
    try:
        with ready.opened(state) as worker:
            worker.ask(protocol.WatchCalls(ready.side.watched))
            worker.ask(protocol.SetUp(ready.job, (state,)), timeout)
            worker.ask(protocol.RunSteps(1 if group.first_step else max(ready.period, MIN_WARM_UP)), timeout)
            steps, left = 1, 0 if group.first_step else max(_SECONDS_OF_STEPS, group.slice or 0)
            while left > 0:
                left -= worker.ask(protocol.TimeSteps(steps), timeout).wall / 1e9
                steps *= 2
            worker.ask(protocol.CleanUp(), timeout)
            return worker.ask(protocol.ReadWatchedCalls())
    except (Failed, Skipped, SetupError):
        return None


def is_reached(reaches: Iterable[Reach]) -> bool:
    """If no row calls a changed function, all are measured, since torch may have called it while it was imported."""
    return any(any(reach.values()) for reach in reaches)


def to_skip(group: Group, reach: Reach) -> tuple[str, ...]:
    """The baseline stays for as long as another state does, whose overhead is measured against it."""
    unreached = [state for state in group.selected if reach[state] is False and state not in group.named]
    stays = () if len(unreached) == len(group.selected) else group.selected[:1]
    return tuple(state for state in unreached if state not in stays)
