"""Whether the trace has to be built, and what builds it."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import torchtare
from torchtare_features import native

SWITCH = "TORCH_SHOW_DISPATCH_TRACE"
_OWN_BUILD = ", or use a debug build of torch, which has the trace"
BUILDER = native.Builder("the trace", sorted(Path(__file__).parent.glob("*.py")), _OWN_BUILD)


def build_has_trace() -> bool:
    """Checks whether a fresh process prints the trace.

    `c10::show_dispatch_trace()` cannot tell us, because it returns true even on a wheel.
    """

    def probe(folder: Path) -> None:
        command = [sys.executable, "-c", "import torch; torch.ones(2).clone()"]
        done = subprocess.run(command, env={**os.environ, SWITCH: "1"}, cwd=folder, capture_output=True, check=True)
        (folder / "printed").write_bytes(done.stderr)

    folder = BUILDER.cached("probe", os.environ.get("LD_PRELOAD", ""), probe)
    return b"[call] op=[aten::ones]" in (folder / "printed").read_bytes()


def compiler() -> list[str]:
    if platform.machine() not in ("x86_64", "aarch64"):
        raise torchtare.Skip(
            f"the trace can be added to a release wheel only on Linux, x86-64 or Arm64; run there{_OWN_BUILD}"
        )
    return BUILDER.compiler()
