"""The checks, with the most telling first. Each returns whether it held, and what it read."""

import functools
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_SUITE = str(_HERE / "suite.yaml")
_ONLY_TO_SEE_IT_RUN = ("--threshold", "1000%", "--horizon", "0")
_SECONDS_TO_STOP = 10
_MOST_APART = 0.03
Finding = tuple[bool, str]


class Broken(Exception):
    pass


class Commands:
    """Runs one check's commands in a folder, within its time, and keeps all that they print."""

    def __init__(self, folder: Path, log: Path, seconds: float) -> None:
        self._folder = folder
        self._log = log
        self._end = time.monotonic() + seconds

    def python(self, *words: str) -> tuple[int, str]:
        with subprocess.Popen(
            [sys.executable, *words],
            cwd=self._folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            try:
                output = process.communicate(timeout=max(0, self._end - time.monotonic()))[0]
            except subprocess.TimeoutExpired:
                process.terminate()  # torchtare then reports the rows that it has.
                try:
                    output = process.communicate(timeout=_SECONDS_TO_STOP)[0]
                except subprocess.TimeoutExpired:
                    process.kill()
                    raise Broken("it ran out of time, and did not stop") from None
        with self._log.open("a", encoding="utf-8") as log:
            log.write(f"$ python {' '.join(words)}\n{output}\n")
        return process.returncode, output

    def side(self, role: str, work: float) -> str:
        """Writes a side whose kernel is so many times as long as usual."""
        (self._folder / role).mkdir()
        (self._folder / role / "amount.py").write_text(f"WORK = {work}\n", "utf-8")
        shutil.copy(_HERE / "train.py", self._folder / role)
        return role

    def torchtare(self, *words: str, command: tuple[str, ...] = ()) -> tuple[int, list[dict[str, Any]]]:
        """Raises Broken unless every row was measured."""
        report = self._folder / "report.json"
        last = ("--", *command) if command else ("--device", "cuda")
        code, output = self.python("-m", "torchtare", *words, "--json", str(report), *last)
        rows = json.loads(report.read_bytes())["rows"] if report.exists() else []
        if not rows:
            raise Broken(_last_line(output))
        if lacking := [row for row in rows if row["status"] != "ok"]:
            raise Broken(f"{lacking[0]['id']} {lacking[0]['status']}: {_last_line(lacking[0]['reason'])}")
        return code, rows


def kernel_time(commands: Commands) -> Finding:
    code, output = commands.python(str(_HERE / "reference.py"))
    if code:
        raise Broken(f"do_bench failed: {_last_line(output)}")
    _, [row] = commands.torchtare("run", _SUITE, "-k", "/product/", "--horizon", "0")
    if "device" not in row["quantities"]:
        raise Broken("the product got no time on the device")
    ours, theirs = row["quantities"]["device"]["head"]["value"], float(_last_line(output))
    return abs(ours / theirs - 1) <= _MOST_APART, f"{ours * 1e3:.3f} ms, and do_bench has {theirs * 1e3:.3f} ms"


def overheads(commands: Commands) -> Finding:
    """The host gets 1 ms more beside a longer kernel, and then 12 ms more beside a shorter one."""
    _, rows = commands.torchtare("run", _SUITE, "-k", "/host/", "--horizon", "0")
    hidden, exposed = (row for row in rows if row["state"] == "active")
    shown, unseen = hidden["overhead"]["ratio"] - 1, hidden["host"]["hidden"] or 0
    holds = abs(shown) < _MOST_APART and 0.0007 < unseen < 0.0013 and 0.0115 < exposed["seconds"] < 0.0135
    read = f"1 ms adds {shown:+.1%} with {unseen * 1e3:.2f} ms hidden"
    return holds, f"{read}; 12 ms makes a step of {exposed['seconds'] * 1e3:.2f} ms"


def identical_sides(commands: Commands) -> Finding:
    code, row = _gate(commands, 1)
    return (code, row["verdict"]) == (0, "same"), _change(code, row)


def more_work(commands: Commands) -> Finding:
    code, row = _gate(commands, 1.03)
    return (code, row["verdict"]) == (1, "slower"), _change(code, row)


def command(commands: Commands) -> Finding:
    """No flag names the device. Its first steps overflow, so `GradScaler` skips them."""
    return _gate_a_command(commands, "python", "train.py")


def command_with_a_graph(commands: Commands) -> Finding:
    return _gate_a_command(commands, "python", "train.py", "--graph")


def command_under_torchrun(commands: Commands) -> Finding:
    return _gate_a_command(commands, "python", "-m", "torch.distributed.run", "--standalone", "train.py")


def _gate_a_command(commands: Commands, *words: str) -> Finding:
    sides = "--base", commands.side("base", 1), "--head", commands.side("head", 1.3)
    code, [row] = commands.torchtare("gate", *sides, "--threshold", "10%", "--horizon", "1s", command=words)
    return (code, row["device"], row["verdict"]) == (1, "cuda", "slower"), _change(code, row)


def fires(rows: str, commands: Commands) -> Finding:
    _, measured = commands.torchtare("run", "cuda", "-k", rows, *_ONLY_TO_SEE_IT_RUN)
    events = measured[-1]["events"]
    return bool(events), f"{events:g} events in a step" if events else "no event was counted"


def _gate(commands: Commands, work: float) -> tuple[int, dict[str, Any]]:
    flags = (
        "--base",
        commands.side("base", 1),
        "--head",
        commands.side("head", work),
        "--threshold",
        "2%",
        "--horizon",
        "1s",
    )
    code, [row] = commands.torchtare("gate", _SUITE, "-k", "/gated/", *flags)
    return code, row


def _change(code: int, row: dict[str, Any]) -> str:
    ratio, low, high = (row["change"][key] - 1 for key in ("ratio", "low", "high"))
    return f"exit {code}, {row['verdict']}: {ratio:+.2%} ({low:+.2%} to {high:+.2%})"


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


FEATURES = {
    "nccl": "nccl_1[model=linear]/fsdp_prefetch",
    "profiler_cuda": "launches/profiler_cuda",
    "event_timing": "products/event_timing",
    "synchronize_timing": "products/synchronize_timing",
    "sync_debug": "reads/sync_debug",
    "memory_history": "launches/memory_history",
    "nvtx": "launches/nvtx",
    "launch_blocking": "launches/launch_blocking",
    "cuda_graph": "graphed_decode/profiler_cuda",
    "sync_timer": "triton_kernel/sync_timer",
    "dispatch_trace": "launches/dispatch_trace",
}
"""The last two compile something first."""
ALL: dict[str, Callable[[Commands], Finding]] = {
    **{check.__name__: check for check in (kernel_time, overheads, identical_sides, more_work)},
    **{check.__name__: check for check in (command, command_with_a_graph, command_under_torchrun)},
    **{name: functools.partial(fires, f"/{rows}/cuda/active") for name, rows in FEATURES.items()},
}
