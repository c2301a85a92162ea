"""Times several features of one case in the same replicate, against one process of the plain step on each side."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchtare.model.jobs import PLAIN
from torchtare.model.samples import Replicate
from torchtare.sampling import pacing
from torchtare.sampling.participants import Participant
from torchtare.sampling.samplers import Conditions, Sampler
from torchtare.sampling.turns import ExtraPhase, Turns


def are_alike(groups: Sequence[Sequence[Participant]]) -> bool:
    """Whether each group has the plain step among its participants, and would run it just as the others do."""
    first, *others = (
        [_how_it_runs(each) for each in participants if each.state == _plain(participants)] for participants in groups
    )
    return bool(first) and None not in first and all(each == first for each in others)


def joined(groups: Sequence[Sequence[Participant]]) -> dict[Participant, Participant]:
    """The participants of a shared replicate, with paces that suit all. Each maps to the one that it was made from."""
    first, *others = groups
    everyone = [*first, *(each for own in others for each in own if each.state != _plain(first))]
    paces = pacing.in_step({each.row: each.pace for each in everyone})
    return {replace(each, pace=paces[each.row]): each for each in everyone}


def sample(
    sampler: Sampler,
    everyone: Sequence[Participant],
    conditions: Conditions,
    phases: Mapping[str, Sequence[ExtraPhase]],
) -> list[Replicate]:
    """Returns a replicate for each group. `phases` has each group's extra phases, by its id."""
    plain, replicates = _plain(everyone), []

    def deal(turns: Turns) -> None:
        for group, own_phases in phases.items():
            own = [each for each in turns.participants if each.state == plain or each.setup.group.name.id == group]
            view = copy.copy(turns)
            view.participants, view.results = list(own), {each: turns.results[each] for each in own}
            for phase in own_phases:
                phase(view)
            turns.participants = [each for each in turns.participants if each not in own or each in view.participants]
            replicates.append(list(view.results.values()))

    sampler(everyone, replace(conditions, extra_phases=[deal]))
    return replicates


def _plain(participants: Sequence[Participant]) -> str | None:
    """The head's survey decides, and a head's participant comes first."""
    return participants[0].setup.survey.plain


def _how_it_runs(participant: Participant) -> tuple[object, ...] | None:
    setup = participant.setup
    if participant.runs_as not in (PLAIN, setup.survey.plain):
        return None
    job = replace(setup.job, feature=None, prepared=())
    return participant.side, participant.state, setup.launch(participant.runs_as), job, setup.rhythm, setup.cores
