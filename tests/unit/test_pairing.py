"""What a row is compared with, for each thing that the two sides can do."""

from types import SimpleNamespace

import pytest

import builders
from torchtare.engine.pairing import Pairing, pair
from torchtare.engine.proofs import BrokenSetup, Verified
from torchtare.model.jobs import Survey
from torchtare.process.launcher import Failed, Skipped


def firing(events):
    setup = SimpleNamespace(survey=Survey({}))
    return Verified({"active": setup}, {"active": SimpleNamespace(events_per_step=events)})


SIDES = {
    "runs": lambda: firing(12),
    "quiet": lambda: firing(0),
    "silent": lambda: Verified(silence="it did not fire"),
    "fails": lambda: Verified(problems=dict.fromkeys(("idle", "active", "plain"), Failed("trace\nboom"))),
    "unbuilt": lambda: Verified(problems={"idle": BrokenSetup("set 'build'")}),
    "skips": lambda: Verified(problems=dict.fromkeys(("idle", "active", "plain"), Skipped("no TPU"))),
}


@pytest.mark.parametrize(
    ("head", "base", "plain", "marks", "state", "expected"),
    [
        ("runs", "runs", None, "", "idle", "against idle"),
        ("runs", "quiet", None, "", "active", "against active"),
        ("fails", "runs", None, "accepted new", "idle", "failed: on the head: trace\nboom"),
        ("runs", "fails", None, "", "idle", "pass --accept"),
        ("runs", "fails", None, "accepted", "idle", "alone: accepted: it fails on the base (boom)"),
        ("runs", "fails", "runs", "new", "idle", "against plain"),
        ("runs", "fails", "runs", "new", "active", "alone: it cannot run on the base"),
        ("runs", "fails", "fails", "new", "idle", "alone: it cannot run on the base"),
        ("runs", "unbuilt", "runs", "new", "idle", "failed: on the base: set 'build'"),
        ("skips", "runs", None, "accepted", "idle", "failed: skipped on the head alone"),
        ("skips", "skips", None, "", "idle", "skipped: no TPU"),
        ("skips", "fails", None, "new", "idle", "skipped: no TPU"),
        ("runs", "skips", None, "", "idle", "skipped: skipped on the base"),
        ("silent", "runs", None, "", "idle", "failed: the feature did not fire: the base records 12 events a step"),
        ("silent", "runs", None, "accepted", "idle", "against idle"),
        ("silent", "quiet", None, "accepted", "idle", "failed: it did not fire"),
    ],
)
def test_the_pairing(head, base, plain, marks, state, expected):
    group = builders.group(**dict.fromkeys(marks.split(), (state,)))
    found = pair(group, state, SIDES[head](), SIDES[base](), SIDES.get(plain), is_gate=True)
    if isinstance(found, Pairing):
        assert expected in (f"against {found.against[1]}" if found.against else f"alone: {found.warnings[0]}")
    else:
        assert expected in f"{found.status}: {found.reason}"
