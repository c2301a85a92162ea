"""Works out the sandbox of a case: where it may really write, and the variables that keep its libraries offline."""

import contextlib
import getpass
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from torchtare.model.jobs import Sandbox, arguments_of
from torchtare.model.paths import repository_top
from torchtare.model.plan import Group, Side
from torchtare.model.workloads import Command
from torchtare.sides import caches

_CACHES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME", "TORCH_EXTENSIONS_DIR")
_COMPILERS_CACHES = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton", "CUDA_CACHE_PATH": "cuda"}
"""By default these lie outside the user's cache folder, where each process would have to fill them again."""
_OFFLINE = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_DATASETS_OFFLINE", "HF_EVALUATE_OFFLINE"), "1"),
    **dict.fromkeys(("WANDB_MODE", "COMET_MODE", "NEPTUNE_MODE", "SWANLAB_MODE"), "offline"),
    "WANDB_ERROR_REPORTING": "false",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
}
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "grpc_proxy")


def of(group: Group) -> Sandbox | None:
    """Returns None for a case that may do whatever its user may."""
    if group.writable is None and group.network:
        return None
    found = allowing(group.writable, group.network, _named_folders(group, Path.cwd().resolve()))
    return found._replace(own_ports=group.is_a_program)


def allowing(writable: Iterable[str] | None, network: bool, named: Iterable[Path] = ()) -> Sandbox:
    """The user's caches are added to the writable folders."""
    here = Path.cwd().resolve()
    top = repository_top(here) or here
    if writable is None:
        return Sandbox(None, network, str(top))
    # A variable such as XDG_CACHE_HOME=$HOME must not open up all that the user has.
    holds_more = (top, Path.home().resolve())
    usual = (each for each in _caches() if not any(path.is_relative_to(each) for path in holds_more))
    folders = tuple(dict.fromkeys([str(caches.location()), *map(str, usual), *writable]))
    outside = {each for each in (*named, *_folders_in(os.environ.values(), here)) if not each.is_relative_to(top)}
    return Sandbox(folders, network, str(top), tuple(sorted(map(str, outside))))


def make_writable_folders(groups: Iterable[Group]) -> None:
    """Only a folder that exists can be left open. Call this before a checkout gets its links to the user's data."""
    for folder in {each for sandbox in map(of, groups) if sandbox for each in sandbox.writable or ()}:
        with contextlib.suppress(OSError):  # The program then reports it, as it would if it were started by hand.
            os.makedirs(folder, exist_ok=True)


def checkouts(sides: list[Side]) -> tuple[str, ...]:
    """Returns the sides' folders, which have to be private even where they lie in the scratch folder."""
    return tuple(
        {str(folder) for side in sides for folder in (side.root, side.directory) if folder and folder.is_dir()}
    )


def environment(sandbox: Sandbox, given: Mapping[str, str]) -> dict[str, str]:
    env = dict(given)
    if sandbox.writable is not None:
        env = {name: str(caches.location() / folder) for name, folder in _COMPILERS_CACHES.items()} | env
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    if not sandbox.network:
        # A proxy or a tracker on this machine can be reached, and would pass on or keep what it gets.
        env = {name: value for name, value in env.items() if name.lower() not in _PROXIES}
        if "://" in env.get("MLFLOW_TRACKING_URI", "").removeprefix("file://").removeprefix("sqlite://"):
            del env["MLFLOW_TRACKING_URI"]
        env |= {name: value for name, value in _OFFLINE.items() if env.get(name) != "disabled"}
    return env


def _caches() -> Iterator[Path]:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    yield home.resolve()
    yield from (each.resolve() for each in (home / "huggingface", home / "torch") if each.is_symlink())
    # Inductor keeps its compiled headers here whatever its variable says, and they take many seconds to make.
    with contextlib.suppress(KeyError, OSError):  # The user has no name.
        yield Path(tempfile.gettempdir()).resolve() / f"torchinductor_{getpass.getuser()}"
    for name in (*_CACHES, *_COMPILERS_CACHES):
        if folder := os.environ.get(name):
            yield Path(folder).expanduser().resolve()


def _named_folders(group: Group, here: Path) -> Iterator[Path]:
    own = group.workload.words[1:] if isinstance(group.workload, Command) else ()
    return _folders_in((*own, *arguments_of(group.feature)), here)


def _folders_in(words: Iterable[str], here: Path) -> Iterator[Path]:
    """Yields the nearest existing folder of each argument or variable that could be a path, as in `--out=../run`."""
    for word in words:
        if (text := os.path.expanduser(word.rpartition("=")[2])).startswith(("/", "..")):
            path = Path(os.path.realpath(here / text))
            folder = next(each for each in (path, *path.parents) if os.path.isdir(each))
            if os.access(folder, os.W_OK):
                yield folder
