"""Decides what each of the head's rows is compared with, from what the two sides could run."""

from collections.abc import Callable
from dataclasses import dataclass

from torchtare.model.jobs import PLAIN
from torchtare.model.plan import Group
from torchtare.model.samples import Unmeasured
from torchtare.process.launcher import Skipped
from torchtare.verify.proofs import BrokenSetup, Problem, Verified

_HOW_TO_ACCEPT = "if that is meant, pass --accept with the row's id, or put it in a 'Perf-Accept:' commit trailer"


@dataclass(frozen=True)
class Pairing:
    """The row is measured on the head, against this state of the base if there is one."""

    against: tuple[Verified, str] | None = None
    warnings: tuple[str, ...] = ()


def pair(
    group: Group, state: str, head: Verified, base: Verified | None, plain_base: Callable[[], Verified]
) -> Pairing | Unmeasured:
    if problem := head.problems.get(state):
        if not isinstance(problem, Skipped):
            return Unmeasured("failed", str(problem))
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


def without_the_base(group: Group, state: str, problem: Problem) -> Pairing | Unmeasured:
    cause = str(problem).splitlines()[-1]
    if isinstance(problem, BrokenSetup) and state not in group.accepted:
        return Unmeasured("failed", f"on the base: {problem}")
    if state in group.new:
        return Pairing(warnings=(f"it cannot run on the base ({cause})",))
    if isinstance(problem, Skipped):
        return Unmeasured("skipped", f"skipped on the base, so there is nothing to compare with: {problem}")
    if state in group.accepted:
        return Pairing(warnings=(f"accepted: it fails on the base ({cause})",))
    return Unmeasured("failed", f"on the base: {problem}\nit runs on the head; {_HOW_TO_ACCEPT}")


def _after_silence(group: Group, state: str, silence: str, base: Verified | None) -> Pairing | Unmeasured:
    active = base.witness if base else None
    if not (base and active and active.events_per_step > 0) or state in base.problems:
        return Unmeasured("failed", silence)
    lost = f"the base records {active.events_per_step:.6g} events a step and the head none"
    if state in group.accepted:
        return Pairing((base, state), (f"accepted: {lost}",))
    return Unmeasured("failed", f"the feature did not fire: {lost}; {_HOW_TO_ACCEPT}")
