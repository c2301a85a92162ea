"""Whatever a release offered is still there. Additions pass, and a removal, a rename or a new default fails.

Each file in tests/data/contracts is what tests/contract.py printed for one release, and is never rewritten. The
exception is unreleased.txt, which holds what has been added since, until the next release's file replaces it.
"""

import pytest

import contract
from projects import REPOSITORY

RELEASES = sorted((REPOSITORY / "tests" / "data" / "contracts").glob("*.txt"))


@pytest.mark.parametrize("area", contract.AREAS, ids=lambda area: area.__name__)
def test_nothing_that_was_released_is_gone(area):
    lines = {line for release in RELEASES for line in release.read_text("utf-8").splitlines()}
    released = {line for line in lines if line.startswith(f"{area.__name__}: ")}
    assert released
    assert sorted(released - set(contract.facts(area))) == []


def test_every_released_area_is_checked():
    released = {line.split(":")[0] for release in RELEASES for line in release.read_text("utf-8").splitlines()}
    assert released == {area.__name__ for area in contract.AREAS}
