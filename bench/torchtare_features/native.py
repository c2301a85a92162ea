"""The C++ compiler, and the cache of what it has built for this torch."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

import torchtare
from torchtare.model.jobs import Launch

TORCH = Path(torch._C.__file__).resolve().parent  # Resolving the link leads past any overlay to the real wheel.
LIBTORCH = TORCH / "lib" / "libtorch_cpu.so"
LINK = [f"-L{TORCH / 'lib'}", f"-Wl,-rpath,{TORCH / 'lib'}", "-Wl,--no-as-needed", "-ltorch_cpu", "-lc10"]


def active_needs(build: Callable[[], object]) -> dict[str, Launch | str]:
    """Returns the launches of a feature whose `active` state needs `build`. If it fails, only that state skips."""
    try:
        build()
    except torchtare.Skip as skip:
        return {"active": str(skip)}
    return {}


@dataclass(frozen=True)
class Builder:
    """Builds C++ code. Any obstacle raises Skip, with a message that names the fix."""

    subject: str
    recipes: list[Path]
    way_out: str = ""
    """An alternative fix, which is appended to the message of a skip."""

    def compiler(self) -> list[str]:
        if sys.platform != "linux":
            raise torchtare.Skip(f"{self.subject} can be compiled only on Linux; run there{self.way_out}")
        command = shlex.split(os.environ.get("CXX") or "c++")
        if not shutil.which(command[0]):
            raise torchtare.Skip(
                f"{self.subject} has to be compiled, and there is no '{command[0]}'; "
                f"install a C++20 compiler (apt install g++) or name one in CXX{self.way_out}"
            )
        return command

    def run(self, *commands: list[str]) -> list[str]:
        """Runs build tools side by side, and returns what each printed."""
        outputs = []
        try:
            processes = [
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
                for command in commands
            ]
        except FileNotFoundError as error:
            raise torchtare.Skip(
                f"{self.subject} cannot be built without '{error.filename}'; install binutils"
            ) from None
        for process in processes:
            outputs.append(process.communicate()[0])
            if process.returncode:
                cause = next((line for line in outputs[-1].splitlines() if "error" in line), outputs[-1][-300:])
                raise torchtare.Skip(
                    f"{self.subject} did not compile ({cause.strip() or 'no message'}); "
                    f"name a working C++20 compiler in CXX{self.way_out}"
                )
        return outputs

    def library(self, kind: str, source: str, *flags: str) -> str:
        """Builds one file of C++ into a shared library, and returns the library's path."""

        def build(folder: Path) -> None:
            (folder / "source.cpp").write_text(source, "utf-8")
            files = [str(folder / "source.cpp"), "-o", str(folder / "library.so")]
            self.run([*self.compiler(), "-std=c++20", "-O2", "-shared", "-fPIC", *files, *flags])

        return str(self.cached(kind, source, build) / "library.so")

    def cached(self, kind: str, inputs: str, build: Callable[[Path], None]) -> Path:
        """Returns the folder that `build` fills. It is cached until torch, the recipes or the inputs change."""
        library = LIBTORCH if LIBTORCH.exists() else Path(torch._C.__file__)
        recipes = [path.read_text("utf-8") for path in self.recipes]
        identity = [torch.__version__, torch.version.git_version, library.stat().st_size, recipes, inputs]
        if torch.version.debug or "git" in torch.__version__:  # A source build changes under one version.
            identity.append(library.stat().st_mtime_ns)
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torchtare").resolve()
        folder = root / f"{kind}-{hashlib.sha256(repr([str(TORCH), identity]).encode()).hexdigest()[:20]}"
        if folder.is_dir():
            return folder
        try:
            root.mkdir(parents=True, exist_ok=True)
            partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=root))
        except OSError as error:
            raise torchtare.Skip(f"cannot write to {root} ({error.strerror}); point XDG_CACHE_HOME elsewhere") from None
        try:
            build(partial)
            partial.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another run has just built the same.
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return folder
