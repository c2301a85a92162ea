import os
import signal

import hypothesis
import pytest

from projects import Project

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")

_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Tests that run side by side get a core each. They would otherwise be each other's noise, and need more trials."""
    if _CORES and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
        own = _CORES[int(worker.removeprefix("gw")) % len(_CORES)]
        os.sched_setaffinity(0, _CORES if item.get_closest_marker("all_cores") else [own])


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        # Many containers set this. Each command would compile our source anew, and no test could find a stray cache.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"):
            patch.delenv(name, raising=False)
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        yield


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell starts a background job with SIGINT ignored. Children inherit that, and several tests interrupt them."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        # A child does not inherit a handler, so it gets the default action while pytest still ignores the signal.
        signal.signal(signal.SIGINT, lambda number, frame: None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty directory, which is also the current one."""
    made = Project(tmp_path / "prøject dir")
    monkeypatch.chdir(made.root)
    return made


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """A directory for a run whose results several tests of a module read."""
    return Project(tmp_path_factory.mktemp("shared") / "prøject dir")
