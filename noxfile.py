"""The sessions: benchmarks, tests and lint."""

import itertools
import re
import signal
import subprocess
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["tests", "lint"]
nox.options.reuse_venv = "yes"

PROJECT = Path("pyproject.toml")
TORCHES = ["2.10.0", "2.13.0", "2.14.1"]


def install(session: nox.Session, *groups: str) -> None:
    """Install the project and the pinned torch, unless the same pyproject.toml is installed already."""
    stamp = Path(session.virtualenv.location, "installed-from")
    wanted = f"{PROJECT.resolve()}\n{PROJECT.read_text('utf-8')}"
    if not stamp.exists() or stamp.read_text("utf-8") != wanted:
        pinned = nox.project.dependency_groups(nox.project.load_toml(PROJECT), "torch", *groups)
        session.install("--editable", ".", *pinned)
        stamp.write_text(wanted, "utf-8")


def pinned_torch(side: str) -> str | None:
    """Return the torch that a ref or a directory pins, or None. The gate itself reports a side that is missing."""
    if Path(side, PROJECT).is_file():
        text = Path(side, PROJECT).read_text("utf-8")
    else:
        command = ["git", "show", "--end-of-options", f"{side}:{PROJECT}"]
        text = subprocess.run(command, capture_output=True, encoding="utf-8", check=False).stdout
    found = re.search(r'"(torch==[\w.+]+)"', text)
    return found[1] if found else None


def interpreter_with(session: nox.Session, torch: str) -> str:
    """Return an interpreter that has that torch. It gets NumPy too, because the other side has NumPy."""
    folder = Path(session.cache_dir, torch.replace("==", "-")).resolve()
    python = str(folder / "bin" / "python")
    if not (folder / "complete").exists():
        session.run("python", "-m", "venv", "--clear", str(folder))
        session.run(python, "-m", "pip", "install", "--quiet", torch, "numpy", external=True)
        (folder / "complete").touch()
    return python


def bench_arguments(session: nox.Session) -> list[str]:
    """The user's arguments come last, so that they override the defaults."""
    quick = ["--config", "configs/quick.yaml"]
    if not any(argument.startswith(("--base", "--head")) for argument in session.posargs):
        return ["run", *quick, *session.posargs]
    # A gate needs more time than the quick config allows. Each row still stops as soon as it is decided.
    arguments = ["gate", *quick, "--time", "10min"]
    words = [word for argument in session.posargs for word in argument.split("=", 1)]
    given = dict(itertools.pairwise(words))
    for flag in ("--base", "--head"):
        torch = pinned_torch(given[flag]) if flag in given else None
        if torch and torch != pinned_torch(".") and f"{flag}-python" not in given:
            arguments += [f"{flag}-python", interpreter_with(session, torch)]
    return [*arguments, *session.posargs]


def exit_code_of(command: list[str]) -> int:
    """Run a command. session.run would turn every failure into 1, and kill it on Ctrl-C before it stores its rows."""
    with subprocess.Popen(command) as process:
        ending = (signal.SIGINT, signal.SIGTERM)
        before = {each: signal.signal(each, lambda number, _: process.send_signal(number)) for each in ending}
        try:
            return process.wait()
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)


@nox.session
def bench(session: nox.Session) -> None:
    """Measure the built-in features. Arguments after -- pass through, and --base makes it a gate."""
    install(session)
    if code := exit_code_of([f"{session.bin}/torchtare", *bench_arguments(session)]):
        sys.exit(code)


@nox.session
def costs(session: nox.Session) -> None:
    """Measure the whole catalogue, and write docs/costs.md."""
    install(session)
    session.run("python", "-m", "cost_page", *session.posargs)


@nox.session
@nox.parametrize("torch", TORCHES, ids=TORCHES)
def torches(session: nox.Session, torch: str) -> None:
    """Check that the whole catalogue runs on a release of torch. The threshold is wide, since no figure is wanted."""
    session.install("--editable", ".", f"torch=={torch}")
    session.run("torchtare", "run", "--config", "nightly", "--threshold", "1000%", *session.posargs)


@nox.session
def gpu(session: nox.Session) -> None:
    """Run the GPU tests and configs/cuda.yaml. Without a GPU it fails."""
    install(session, "tests")
    session.run("pytest", "tests/end_to_end/test_cuda.py", "tests/unit/test_operators.py")
    if code := exit_code_of([f"{session.bin}/torchtare", "run", "--config", "configs/cuda.yaml", *session.posargs]):
        sys.exit(code)


@nox.session
def peers(session: nox.Session) -> None:
    """Run torchtare, asv, pytest-benchmark and pyperf on known changes. `-- --help` lists the experiments."""
    install(session, "peers", "real")
    session.run("python", "-m", "peer_benchmark", *session.posargs)


@nox.session
def audits(session: nox.Session) -> None:
    """Audit scripts whose instrumentation is known, beside plain timings. `-- --help` lists the experiments."""
    install(session, "real")
    session.run("python", "-m", "audit_benchmark", *session.posargs)


@nox.session
def reach(session: nox.Session) -> None:
    """Measure what following the change saves, and whether it skips wrongly. `-- --help` lists the experiments."""
    install(session, "reach")
    session.run("python", "-m", "reach_benchmark", *session.posargs)


@nox.session
def fidelity(session: nox.Session) -> None:
    """Compare torchtare's figures with plain whole programs. `-- --help` lists the experiments."""
    install(session, "fidelity")
    session.run("python", "-m", "fidelity_benchmark", *session.posargs)


@nox.session
def quantities(session: nox.Session) -> None:
    """Gate a planted p99, peak memory and start-up. `-- --help` lists the experiments."""
    install(session, "peers")
    session.run("python", "-m", "quantity_benchmark", *session.posargs)


@nox.session
def bisections(session: nox.Session) -> None:
    """Bisect histories with planted slowdowns. `-- --help` lists the experiments."""
    install(session, "peers")
    session.run("python", "-m", "bisect_benchmark", *session.posargs)


@nox.session
def histories(session: nox.Session) -> None:
    """Time `torchtare report` on made-up histories of several lengths."""
    install(session)
    session.run("python", "-m", "history_benchmark", *session.posargs)


@nox.session
def jobs(session: nox.Session) -> None:
    """Time how long rank 0 takes to agree on a turn with up to 1,024 simulated ranks."""
    install(session)
    session.run("python", "-m", "job_benchmark", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run all tests except the slow ones. Arguments after -- go to pytest, and `-m slow` runs those."""
    install(session, "tests")
    session.run("pytest", "--numprocesses=2", "--dist=loadfile", "-m", "not slow", *session.posargs)


@nox.session
def smoke(session: nox.Session) -> None:
    """Run a few whole commands, to try another Python or system. OTHER_PYTHON names an interpreter to gate against."""
    install(session, "tests")
    session.run("pytest", "tests/end_to_end/test_smoke.py", "tests/end_to_end/test_spawning.py", *session.posargs)


@nox.session
def quick(session: nox.Session) -> None:
    """Run the unit tests that need no browser and no long simulation. Arguments after -- go to pytest."""
    install(session, "tests")
    session.run("pytest", "--numprocesses=2", "--dist=loadfile", "-m", "not thorough", "tests/unit", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, strict mypy and import-linter on the source, and zizmor on the workflows."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports", "--no-cache", "--no-logo")
    session.run("zizmor", "--offline", "--quiet", "action.yml", ".github/workflows")
