"""Decides what it means for a row that its program went on after the sandbox had refused it something."""

from collections.abc import Mapping
from dataclasses import replace

from torchtare.engine.series import Measurement
from torchtare.errors import HOW_TO_CONNECT
from torchtare.model.jobs import Refused
from torchtare.model.plan import HEAD, Group
from torchtare.model.samples import Unmeasured


def applied(measurement: Measurement, group: Group, refused: Mapping[tuple[str, str], set[Refused]]) -> Measurement:
    """`refused` is by side and state.

    A refused connection takes no time. That is fair only if the steps that a row is compared with lose theirs too.
    """
    judged = replace(measurement, warnings=dict(measurement.warnings), unmeasured=dict(measurement.unmeasured))
    connecting = {
        key: min(targets)
        for key, found in refused.items()
        if (targets := [each.target for each in set(found) if each.kind == "network" and each.in_steps])
    }
    for state in measurement.alive(group.selected):
        others = {(side, own) for side, own in refused if own == state or (side, own) == (HEAD, group.selected[0])}
        if (target := connecting.get((HEAD, state))) and others - connecting.keys():
            reason = (
                f"its steps try to reach {target}, and those that it is compared with do not, so the time for that "
                f"was not measured; {HOW_TO_CONNECT}"
            )
            judged.drop((state,), Unmeasured("failed", reason))
        for kind, what in (("write", "to change"), ("network", "to reach")):
            if targets := sorted({each.target for each in set(refused.get((HEAD, state), ())) if each.kind == kind}):
                more = f" and {len(targets) - 1:,} more" * (len(targets) > 1)
                flag = "--writable" if kind == "write" else "--network"
                judged.warn(
                    (state,), f"it tried {what} {targets[0]}{more}, was refused and went on; {flag} allows that"
                )
    return judged
