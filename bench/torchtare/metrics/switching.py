"""Times entering and leaving `active`, in a process that does so several times."""

from typing import NamedTuple

from torchtare.metrics import audit
from torchtare.model.samples import Cycle
from torchtare.process.workers import in_one_line
from torchtare.sampling import pacing
from torchtare.sampling.participants import Member, MemberFailed, Player

_LONG_STAY = 0.04
"""Seconds."""
_PAIRS = 3


class Switched(NamedTuple):
    cycles: list[Cycle]
    graphs: int = 0
    """That were compiled because the state changed."""
    stuck: str | None = None
    """Why the step cannot go on once the feature has stopped."""


def cycles(member: Member, rhythm: pacing.Rhythm, stopped: str, *, compiles: bool) -> Switched:
    """`member` is active. Raises MemberFailed if it breaks before it has first left that state."""
    with audit.warm(member, rhythm, compiles=compiles) as player:
        graphs = player.ask("compilation").graphs if compiles else 0
        player.ask("events")
        enter, leave = player.ask("leave")
        found = [Cycle(enter, 0, leave)]
        try:
            set_up_again = player.ask("go_on", stopped)
            player.ask("run", 1)
            graphs = player.ask("compilation").graphs - graphs if compiles and not set_up_again else 0
            player.ask("leave")
        except MemberFailed as broken:
            return Switched(found, stuck=in_one_line(broken.error))
        try:
            return Switched(found + _stays(player, rhythm), graphs)
        except MemberFailed:  # Some features can be started only once in a process.
            return Switched(found, graphs)


def _stays(player: Player, rhythm: pacing.Rhythm) -> list[Cycle]:
    """Short and long ones in turn, after one that shows that the feature records again."""
    pace = player.member.pace
    long = pace.stretch(_LONG_STAY, rhythm)
    found = []
    for index, steps in enumerate([long, *[0, long] * _PAIRS]):
        player.ask("go_on", "active")
        for run in pace.runs(steps):
            player.ask("run", run)
        silent = index == 0 and player.ask("events") == 0
        enter, leave = player.ask("leave")
        if silent:
            return []
        found.append(Cycle(enter, steps, leave))
    return found[1:]
