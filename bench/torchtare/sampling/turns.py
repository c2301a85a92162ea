"""One replicate: fresh processes take turns on the same cores, in a new order every round."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from torchtare.model.plan import HEAD
from torchtare.model.samples import Host, Replicate, Slice, Spread
from torchtare.sampling import pacing
from torchtare.sampling.context import OutOfTime
from torchtare.sampling.participants import Member, MemberFailed, Player

_SPREAD, _SPREAD_STEPS = 0.025, 500
"""The most seconds, and the most steps, that a process spends on steps that are clocked one by one."""
_SPREAD_RUN = 1.0


class Encore(NamedTuple):
    """What processes do once their turns are over."""

    spread: bool = False
    """For the head's."""
    stopped: str | None = None
    """The state in which `active` goes on, against a process that was never in any other."""
    hosts: tuple[str, ...] = ()
    """The sides that take turns again, for the host's own time."""


_NO_ENCORE = Encore()


def replicate(
    members: Sequence[Member],
    rhythm: pacing.Rhythm,
    draw: random.Random,
    has_time: Callable[[], bool],
    *,
    overlap: bool = False,
    encore: Encore = _NO_ENCORE,
    after_each_round: Callable[[], None] = lambda: None,
) -> Replicate:
    """With `overlap` the processes set up at the same time.

    They then draw their pages from the same stretches of physical memory, some of which are slower than others.
    """
    # The lengths vary, or a cost that recurs every so many steps would be cut at the same place every time.
    warm_up = draw.uniform(1, 3)
    count = round(pacing.rounds([member.pace for member in members], rhythm) * draw.uniform(0.8, 1.2))
    stretches = [draw.uniform(0.7, 1.4) for _ in range(count)]
    turns = {member: pacing.turns(member.pace, rhythm, stretches) for member in members}

    def get_ready(player: Player) -> None:
        if not has_time():
            raise OutOfTime
        player.get_ready(pacing.warm_up(player.member.pace, rhythm, warm_up))

    with contextlib.ExitStack() as stack:
        players = {member: Player(member, stack) for member in _round(members, draw, has_time)}
        with ThreadPoolExecutor(len(members)) as pool:
            list((pool.map if overlap else map)(get_ready, players.values()))
        slices = _take_turns(players, turns, draw, has_time, after_each_round)
        done = {member: players[member].result(slices[member]) for member in members}
        shorter = {member: pacing.turns(member.pace, rhythm, stretches[: max(2, count // 2)]) for member in members}
        hosts = {member: players[member] for member in members if member.side in encore.hosts}
        for member, summed in _host_turns(hosts, shorter, draw, has_time).items():
            done[member] = replace(done[member], hosts=summed)
        if encore.spread:
            for member in _round([member for member in members if member.side == HEAD], draw, has_time):
                done[member] = replace(done[member], spread=_spread(players[member], slices[member], rhythm))
        pair = {each.state: each for each in members if each.side == HEAD and each.state in ("active", encore.stopped)}
        if len(pair) == 2:
            active, stopped = pair.pop("active"), pair.popitem()[1]
            players[active].ask("leave")
            if _goes_on(players[active], stopped.state, pacing.warm_up(stopped.pace, rhythm, warm_up)):
                both = {member: players[member] for member in (active, stopped)}
                for member, later in _take_turns(both, dict.fromkeys(both, shorter[stopped]), draw, has_time).items():
                    done[member] = replace(done[member], afterwards=later)
            else:
                del players[active]
        for player in players.values():
            player.ask("finish")
        return list(done.values())


def _take_turns(
    players: dict[Member, Player],
    turns: dict[Member, list[pacing.Turn]],
    draw: random.Random,
    has_time: Callable[[], bool],
    after_each_round: Callable[[], None] = lambda: None,
) -> dict[Member, list[Slice]]:
    slices: dict[Member, list[Slice]] = {member: [] for member in players}
    for index in range(min(map(len, turns.values()))):
        for member in _round(list(players), draw, has_time):
            if turns[member][index].steps:
                slices[member].append(players[member].ask("time", *turns[member][index]))
        after_each_round()
    return slices


def _host_turns(
    players: dict[Member, Player],
    turns: dict[Member, list[pacing.Turn]],
    draw: random.Random,
    has_time: Callable[[], bool],
) -> dict[Member, list[Host]]:
    """Summed, for each rank."""
    taken: dict[Member, list[list[Host]]] = {member: [] for member in players}
    for index in range(min(map(len, turns.values()))):
        for member in _round(list(players), draw, has_time):
            taken[member].append(players[member].ask("time_host", turns[member][index].steps))
    return {
        member: [Host(*map(sum, zip(*rank, strict=True))) for rank in zip(*each, strict=True)]
        for member, each in taken.items()
    }


def _spread(player: Player, slices: list[Slice], rhythm: pacing.Rhythm) -> Spread | None:
    """None where the turns were single steps, and so show it already."""
    if all(piece.steps == 1 for piece in slices):
        return None
    pace = player.member.pace
    steps = pace.stretch(min(_SPREAD, _SPREAD_STEPS * pace.seconds), rhythm)
    runs = (player.ask("time_each", run) for run in pace.runs(steps, _SPREAD_RUN))
    costs = sorted(itertools.chain(*runs), reverse=True)
    return Spread(len(costs), costs[: max(10, len(costs) // 10)])


def _goes_on(player: Player, state: str, warm_up: list[int]) -> bool:
    """A step that cannot outlive the feature costs the residue and no more."""
    try:
        player.ask("go_on", state)
        for steps in warm_up:
            player.ask("time", steps)
    except MemberFailed:
        return False
    return True


def _round(members: Sequence[Member], draw: random.Random, has_time: Callable[[], bool]) -> Iterator[Member]:
    """A state's two sides always run back to back, since their ratio is what a gate judges."""
    states = list(dict.fromkeys(member.state for member in members))
    for state in draw.sample(states, len(states)):
        pair = [member for member in members if member.state == state]
        for member in draw.sample(pair, len(pair)):
            if not has_time():
                raise OutOfTime
            yield member
