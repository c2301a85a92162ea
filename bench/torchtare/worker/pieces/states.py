"""Prepares a process for what its job wants found, taken out or counted. Nothing here imports torch."""

import functools

from torchtare.feature import Step
from torchtare.model.jobs import Combination, Declaration, Job, parts_of
from torchtare.model.pieces import Removal
from torchtare.worker.pieces import finding, removing

_is_prepared = False


def edits_the_program(job: Job) -> bool:
    """It holds for all states of a feature or for none, so that they are all started alike."""
    return job.finds_pieces or any(each.takes_out for each in parts_of(job.feature) if isinstance(each, Declaration))


def before_the_program(job: Job, states: tuple[str, ...]) -> None:
    global _is_prepared
    if edits_the_program(job) and not _is_prepared:
        _is_prepared = True
        finding.install() if job.finds_pieces else removing.install(*_removals(job, states))


def after_the_set_up(job: Job, states: tuple[str, ...], step: Step) -> Step:
    if job.finds_pieces:
        finding.after_the_set_up()
    return removing.after_the_set_up(step, *_removals(job, states)) if edits_the_program(job) else step


def _removals(job: Job, states: tuple[str, ...]) -> tuple[Removal, list[Removal]]:
    """Returns what is taken out in these states, and the pieces that are left in and counted."""
    out, counted, feature = list[Removal](), list[Removal](), job.feature
    members = feature.members if isinstance(feature, Combination) else [None]
    for member, source in zip(members, parts_of(feature), strict=False):
        if isinstance(source, Declaration):
            own = [source.states[member.nearest(each) if member else each].removal for each in states]
            out += filter(None, own)
            if job.verifying and source.events and not any(own):
                counted += filter(None, (each.removal for each in source.states.values()))
    return functools.reduce(Removal.__or__, out, Removal()), counted
