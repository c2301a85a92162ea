"""Decides what each of the head's rows is compared with, from what the two sides could run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from torchtare.engine.proofs import BrokenSetup, Problem, Verified
from torchtare.errors import REFUSED, RUNS_ON_THE_HEAD, in_one_line, naming_the_side
from torchtare.model.jobs import PLAIN
from torchtare.model.plan import BASE, HEAD, Group, Side
from torchtare.model.samples import Unmeasured
from torchtare.process.launcher import Failed, Skipped
from torchtare.sides import gaps, isolation, shared_builds

_HOW_TO_ACCEPT = "if that is meant, pass --accept with the row's id, or put it in a 'Perf-Accept:' commit trailer"
_HOW_TO_BUILD = (
    "the base has this code and cannot load it; set the config's 'build' to a command that makes what it needs"
)


class DoubtfulSetup(Failed):
    """The side failed, and may have done so for something that its checkout lacks."""


@dataclass(frozen=True)
class Pairing:
    """The row is measured on the head, against this state of the base if there is one."""

    against: tuple[Verified, str] | None = None
    warnings: tuple[str, ...] = ()


def with_causes(group: Group, side: Side, verified: Verified, head: tuple[Side, Verified] | None = None) -> Verified:
    """Marks the failures that come from the side's set-up. For the base, `head` shows what it needs."""
    failures = {problem for problem in verified.problems.values() if type(problem) is Failed}
    causes: dict[Problem, Problem] = {problem: _explained(group, side, problem, head) for problem in failures}
    return replace(verified, problems={state: causes.get(each, each) for state, each in verified.problems.items()})


def _explained(group: Group, side: Side, problem: Problem, head: tuple[Side, Verified] | None) -> Problem:
    text, other = str(problem), head[0] if head else None
    on_head = [done.loaded for done in head[1].inspections.values()] if head else []
    files = (Path(file) for loaded in on_head for file in (*loaded.files.values(), *loaded.opened))
    used = {str(file.relative_to(other.root)) for file in files if other and file.is_relative_to(other.root)}
    cause = gaps.certain(side, text, used) or (other and shared_builds.would_be_unsound(group, side, other, on_head))
    if cause:
        return BrokenSetup(f"{text}\n{cause}")
    gap = gaps.possible(side, other, text)
    hint = f"\nthe cause may be that {gap}" if gap else ""
    if other and isolation.lacks_a_build(side, other, on_head, text):
        return BrokenSetup(f"{text}\n{_HOW_TO_BUILD}{hint}")
    if other and side.ref and not (hint or side.changed) and side.launch == other.launch:
        hint = "\nthe sides differ in no file, so it fails now and then, or needs something that a checkout lacks"
    return DoubtfulSetup(text + hint) if hint else problem


def pair(
    group: Group,
    state: str,
    head: Verified,
    base: Verified | None,
    plain_base: Callable[[], Verified],
    *,
    is_gate: bool,
) -> Pairing | Unmeasured:
    if problem := head.problems.get(state):
        if not isinstance(problem, Skipped):
            return of_the_head(problem, is_gate=is_gate)
        if base is None or state in group.new or isinstance(base.problems.get(state), Skipped):
            return Unmeasured("skipped", str(problem))
        return Unmeasured("failed", f"skipped on the head alone: {problem}")
    if head.silence:
        return _after_silence(group, state, head.silence, base)
    if base is None:
        return Pairing()
    if state not in base.problems:
        return Pairing((base, state))
    is_new = state in group.new and not isinstance(base.problems[state], BrokenSetup)
    if is_new and state in ("absent", "idle") and not plain_base().problems:
        return Pairing((plain_base(), PLAIN), ("the feature is new, so this is compared with the base's plain step",))
    return without_the_base(group, state, base.problems[state])


def of_the_head(problem: Problem, *, is_gate: bool) -> Unmeasured:
    return Unmeasured("failed", naming_the_side(HEAD, problem) if is_gate else str(problem))


def without_the_base(group: Group, state: str, problem: Problem) -> Pairing | Unmeasured:
    # A doubtful set-up ends with a hint, which is no part of the error.
    cause = in_one_line(str(problem).rpartition("\n")[0] if isinstance(problem, DoubtfulSetup) else problem)
    if isinstance(problem, BrokenSetup) and state not in group.accepted:
        return Unmeasured("failed", naming_the_side(BASE, problem))
    if state in group.new:
        return Pairing(warnings=(f"it cannot run on the base ({cause})",))
    if isinstance(problem, Skipped):
        return Unmeasured("skipped", f"skipped on the base, so there is nothing to compare with: {problem}")
    if state in group.accepted:
        return Pairing(warnings=(f"accepted: it fails on the base ({cause})",))
    if isinstance(problem, DoubtfulSetup) or REFUSED in cause:  # Each names its cure, which is better than accepting.
        return Unmeasured("failed", naming_the_side(BASE, problem))
    return Unmeasured("failed", f"{naming_the_side(BASE, problem)}\n{RUNS_ON_THE_HEAD}; {_HOW_TO_ACCEPT}")


def _after_silence(group: Group, state: str, silence: str, base: Verified | None) -> Pairing | Unmeasured:
    active = base.witness if base else None
    if not (base and active and active.events_per_step > 0) or state in base.problems:
        return Unmeasured("failed", silence)
    lost = f"the base records {active.events_per_step:.6g} events a step and the head none"
    if state in group.accepted:
        return Pairing((base, state), (f"accepted: {lost}",))
    return Unmeasured("failed", f"the feature did not fire: {lost}; {_HOW_TO_ACCEPT}")
