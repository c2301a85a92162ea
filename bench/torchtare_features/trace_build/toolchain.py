"""The compiler, and the cache of what it has built for this torch."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

import torchtare

SWITCH = "TORCH_SHOW_DISPATCH_TRACE"
TORCH = Path(torch._C.__file__).resolve().parent  # Past any overlay of patched Python files.
LIBTORCH = TORCH / "lib" / "libtorch_cpu.so"
LINK = [f"-L{TORCH / 'lib'}", f"-Wl,-rpath,{TORCH / 'lib'}", "-Wl,--no-as-needed", "-ltorch_cpu", "-lc10"]

_OWN_BUILD = "or use a debug build of torch, which has the trace"


def build_has_trace() -> bool:
    """Asked of a fresh process, by its output: `c10::show_dispatch_trace()` says yes even on a wheel."""

    def probe(folder: Path) -> None:
        command = [sys.executable, "-c", "import torch; torch.ones(2).clone()"]
        done = subprocess.run(command, env={**os.environ, SWITCH: "1"}, cwd=folder, capture_output=True, check=True)
        (folder / "printed").write_bytes(done.stderr)

    return (
        b"[call] op=[aten::ones]" in (cached("probe", os.environ.get("LD_PRELOAD", ""), probe) / "printed").read_bytes()
    )


def compiler() -> list[str]:
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise torchtare.Skip(
            f"the trace can be added to a release wheel only on Linux, x86-64 or Arm64; run there, {_OWN_BUILD}"
        )
    command = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(command[0]):
        raise torchtare.Skip(
            f"the trace has to be compiled, and there is no '{command[0]}'; "
            f"install a C++20 compiler (apt install g++) or name one in CXX, {_OWN_BUILD}"
        )
    return command


def run(*commands: list[str]) -> list[str]:
    """Runs build tools side by side, and returns what each printed."""
    outputs = []
    try:
        processes = [
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
            for command in commands
        ]
    except FileNotFoundError as error:
        raise torchtare.Skip(f"the trace cannot be built without '{error.filename}'; install binutils") from None
    for process in processes:
        outputs.append(process.communicate()[0])
        if process.returncode:
            cause = next((line for line in outputs[-1].splitlines() if "error" in line), outputs[-1][-300:])
            raise torchtare.Skip(
                f"the trace did not compile ({cause.strip() or 'no message'}); "
                f"name a working C++20 compiler in CXX, {_OWN_BUILD}"
            )
    return outputs


def cached(kind: str, inputs: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, kept for as long as this torch, these recipes and the inputs stay."""
    library = LIBTORCH if LIBTORCH.exists() else Path(torch._C.__file__)
    recipes = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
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
