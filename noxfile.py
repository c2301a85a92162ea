"""The sessions: bench, tests and lint."""

import subprocess
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["tests", "lint"]
nox.options.reuse_venv = "yes"

PROJECT = Path("pyproject.toml")


def install(session: nox.Session, *groups: str) -> None:
    """The project and the pinned torch. Skipped while nothing that decides the result has changed."""
    stamp = Path(session.virtualenv.location, "installed-from")
    wanted = f"{PROJECT.resolve()}\n{PROJECT.read_text('utf-8')}"
    if not stamp.exists() or stamp.read_text("utf-8") != wanted:
        pinned = nox.project.dependency_groups(nox.project.load_toml(PROJECT), "torch", *groups)
        session.install("--editable", ".", *pinned)
        stamp.write_text(wanted, "utf-8")


@nox.session
def bench(session: nox.Session) -> None:
    """Measure the built-in features. Arguments after -- pass through, and --base makes it a gate."""
    install(session)
    gating = any(argument.startswith(("--base", "--head")) for argument in session.posargs)
    command = [f"{session.bin}/torchtare", "gate" if gating else "run", "--config", "configs/quick.yaml"]
    # Not session.run, which would turn every exit code but 0 into 1.
    if code := subprocess.run([*command, *session.posargs], check=False).returncode:
        sys.exit(code)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after -- go to pytest."""
    install(session, "tests")
    session.run("pytest", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and strict mypy on the source."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
