"""Steps between separate runs, by seeded simulation."""

import numpy as np
import pytest

from torchtare.history import addresses
from torchtare.stats import steps
from torchtare.store.asv_names import safe_name, title_of


def runs(levels, scatter, draw, width=0.01):
    """The intervals know nothing of the scatter between runs."""
    estimates = np.array(levels) * np.exp(draw.normal(0, scatter, len(levels)))
    return np.column_stack([estimates, estimates / (1 + width), estimates * (1 + width)])


@pytest.mark.parametrize("scatter", [0.005, 0.03, 0.15])
def test_noise_is_no_step_however_narrow_the_intervals_are(scatter):
    draw = np.random.default_rng(0)
    assert sum(len(steps.steps(runs([1.5] * 200, scatter, draw), 0.05)) for _ in range(100)) == 0


def test_a_step_is_found_at_its_commit_with_an_interval_that_holds_it():
    draw = np.random.default_rng(0)
    for _ in range(100):
        [found] = steps.steps(runs([1.0] * 15 + [1.2] * 15, 0.01, draw), 0.05)
        assert (found.before, found.confirmed, found.low < 1.2 < found.high) == (14, True, True)


def test_one_odd_run_is_no_step_and_a_step_to_the_last_run_is_unconfirmed():
    points = runs([1, 1, 1, 1.5, 1, 1, 1, 1, 1, 2], 0.002, np.random.default_rng(0))
    assert [(each.before, each.confirmed) for each in steps.steps(points, 0.05)] == [(8, False)]
    assert np.flatnonzero(steps.odd(points, 0.05)).tolist() == [3]


def test_a_name_gives_its_title_back():
    assert title_of(safe_name("套件.a b[rate=0.5].cpu.idle.time")) == "套件/a b[rate=0.5]/cpu/idle time"


@pytest.mark.parametrize(
    ("remote", "page"),
    [
        ("git@example.org:team/shop.git", "https://example.org/team/shop"),
        ("ssh://git@example.org:2222/team/shop.git", "https://example.org/team/shop"),
        ("https://token:secret@example.org/team/shop.git/", "https://example.org/team/shop"),
        ("/srv/git/shop.git", None),
        ("work:team/shop", None),
        ("javascript:alert(1)", None),
    ],
)
def test_a_remote_gives_its_web_page(remote, page):
    assert addresses.web_page(remote) == page
