"""Reads a command as its owner types it."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from torchtare.model.paths import repository_top

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_OF_A_SHELL = re.compile(r"&&|\|\|?|;|\d?>>?(&\d)?|<")
_SUFFIXES_OF_A_SCRIPT = (".py", ".sh")


def runnable(words: Sequence[str]) -> tuple[str, ...]:
    """Variables before the program's name are set for it, as a shell sets them. Raises ValueError."""
    if operator := next(filter(_OF_A_SHELL.fullmatch, words), None):
        raise ValueError(f"only a shell understands '{operator}'; write bash -c {shlex.quote(' '.join(words))}")
    if len(words) == 1 and " " in words[0] and not Path(words[0]).exists():
        raise ValueError(f"the whole command is in quotes; write it without them, as in {words[0]}")
    return ("env", *words) if _ASSIGNMENT.fullmatch(words[0]) else tuple(words)


def source_of(words: Sequence[str]) -> str:
    """Returns the first script or module of the project that the command names, if it names any."""
    here = Path.cwd().resolve()
    for name, is_module in _mains(words):
        stem = name.replace(".", "/")
        for file in map(here.joinpath, [f"{stem}.py", f"{stem}/__main__.py"] if is_module else [name]):
            if file.is_file() and file.resolve().is_relative_to(repository_top(here) or here):
                return str(file.resolve())
    return ""


def name_of(words: Sequence[str]) -> str:
    """Returns a name for the case: that of the last script or module before the program's own arguments."""
    named = [name if is_module else Path(name).stem for name, is_module in _mains(words)]
    own = [name for name in named if not name.startswith(("torch.", "accelerate."))]
    return re.sub(r"[^\w.-]+", "_", (own or [Path(_program(words)).name])[0])


def title(words: Sequence[str]) -> str:
    """Returns the command's first words, as far as its script or module."""
    name = next((name for name, _ in _mains(words)), None)
    return " ".join(filter(None, dict.fromkeys([Path(_program(words)).name, name and Path(name).name])))


def _program(words: Sequence[str]) -> str:
    return next((word for word in words if word != "env" and not _ASSIGNMENT.fullmatch(word)), words[0])


def _mains(words: Sequence[str]) -> list[tuple[str, bool]]:
    """Returns each word that may be a script or a module, and whether it is a module."""
    return [
        (word, before in ("-m", "--module"))
        for before, word in zip(("", *words), words, strict=False)
        if (before in ("-m", "--module") and re.fullmatch(r"[\w.]+", word))
        or (word.endswith(_SUFFIXES_OF_A_SCRIPT) and not re.search(r"[=\s]", Path(word).name))
    ]
