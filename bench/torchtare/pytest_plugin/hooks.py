"""Defines the plugin's hooks and fixtures. pytest loads this in every session, so it imports nothing slow."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

import torchtare


class Replay:
    """A clock that replays times measured in other processes, so that pytest-benchmark can record them."""

    def __init__(self) -> None:
        self._now = 0.0

    def torchtare(self) -> float:
        """pytest-benchmark reports this name as the timer's."""
        return self._now

    def into(self, benchmark: Any, samples: Sequence[float]) -> None:
        upcoming = itertools.cycle(samples)

        def rewind() -> None:
            self._now = 0.0

        def advance() -> None:
            self._now = next(upcoming)

        benchmark.pedantic(advance, setup=rewind, rounds=len(samples))


_REPLAY = pytest.StashKey[Replay]()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Puts the replay clock in each test's benchmark marker, which must happen before any fixture is set up."""
    for item in items if config.pluginmanager.has_plugin("benchmark") else ():
        if "_torchtare_replay" in getattr(item, "fixturenames", ()):
            replay = item.stash[_REPLAY] = Replay()
            own = item.get_closest_marker("benchmark")
            options = {**(own.kwargs if own else {}), "timer": replay.torchtare}
            item.add_marker(pytest.mark.benchmark(**options), append=False)


@pytest.fixture
def _torchtare_replay(request: pytest.FixtureRequest) -> Replay:
    if not request.config.pluginmanager.has_plugin("benchmark"):
        pytest.fail("the 'overhead' fixture needs pytest-benchmark; install it", pytrace=False)
    if _REPLAY not in request.node.stash:
        pytest.fail("name 'overhead' among the arguments of the test, or of one of its fixtures", pytrace=False)
    replay: Replay = request.node.stash[_REPLAY]
    return replay


@pytest.fixture
def overhead(
    _torchtare_replay: Replay, benchmark: Any, tmp_path: Path, request: pytest.FixtureRequest
) -> "Callable[..., torchtare.Row]":
    """overhead(workload, feature, state="active", budget=None, params=None): measure it, and fail over its budget."""
    from torchtare.pytest_plugin import summary
    from torchtare.pytest_plugin.fixture import Overhead

    fixture = Overhead(benchmark, _torchtare_replay.into, tmp_path / "torchtare")
    summary.of(request.config).watch(request.node.nodeid, fixture)
    return fixture
