"""A library, loaded before torch, through which every ATen operator's entry points jump.

Loading the rebuilt operators themselves before torch would need a parent process for each state, and
parents differ by more than the idle trace costs. With the jumps, one parent serves every state and each
fork points them at its own library. Each jump also marks itself, which shows exactly what a workload uses.
"""

import ctypes
import platform
import re
from collections.abc import Callable
from pathlib import Path

from torchtare_features import native
from torchtare_features.trace_build import toolchain

_ENTRY_POINT = re.compile(r"\b(_ZN2at4_ops(\d+)(\w+))$", re.MULTILINE)

_JUMPS = {
    "x86_64": "movb $1, marks+{index}(%rip); jmp *targets+{offset}(%rip)",
    "aarch64": (
        "adrp x16, marks+{index}; mov w17, 1; strb w17, [x16, :lo12:marks+{index}]; "
        "adrp x16, targets+{offset}; ldr x17, [x16, :lo12:targets+{offset}]; br x17"
    ),
}

_SOURCE = """
#include <dlfcn.h>
#include <string.h>
static const char* const symbols[] = {%(symbols)s};
static const char* const operators[] = {%(operators)s};
extern "C" {
__attribute__((visibility("hidden"))) void* targets[%(count)d];
__attribute__((visibility("hidden"))) char marks[%(count)d];
void torchtare_route(void* library) {
  for (int i = 0; i < %(count)d; ++i) targets[i] = dlsym(library, symbols[i]);
}
void torchtare_copy_routes(void** copy, int restore) {
  memcpy(restore ? targets : copy, restore ? copy : targets, sizeof targets);
}
int torchtare_count_routes() { return %(count)d; }
const char* torchtare_take_entered() {
  for (int i = 0; i < %(count)d; ++i)
    if (marks[i]) return marks[i] = 0, operators[i];
  return nullptr;
}
}
__attribute__((constructor)) static void route_to_torch() { torchtare_route(RTLD_NEXT); }
"""


def build() -> str:
    return str(toolchain.BUILDER.cached("switchboard", "", _compile) / "switchboard.so")


def route(library: str) -> None:
    """Send the operators that the library defines to it, and the rest to torch, which it links to."""
    ctypes.CDLL(None).torchtare_route(ctypes.c_void_p(ctypes.CDLL(library)._handle))


def is_loaded() -> bool:
    return hasattr(ctypes.CDLL(None), "torchtare_route")


def saved_route(library: str) -> Callable[[], object]:
    """Route to the library, and return a function that does so again in microseconds, with no look-up of symbols."""
    route(library)
    board = ctypes.CDLL(None)
    copy = (ctypes.c_void_p * board.torchtare_count_routes())()
    board.torchtare_copy_routes(copy, False)
    return lambda: board.torchtare_copy_routes(copy, True)


def take_entered() -> list[str]:
    """The operators that this process has used since the last call, as torchgen names them."""
    take = ctypes.CDLL(None).torchtare_take_entered
    take.restype = ctypes.c_char_p
    return sorted({name.decode() for name in iter(take, None)})


def _compile(folder: Path) -> None:
    compiler = toolchain.compiler()
    [listing] = toolchain.BUILDER.run(["nm", "--dynamic", "--defined-only", str(native.LIBTORCH)])
    entries = {
        symbol: rest[: int(length)]
        for symbol, length, rest in _ENTRY_POINT.findall(listing)
        if rest[int(length) :].startswith(("4callE", "10redispatchE"))
    }
    entry = ".globl {symbol}; .type {symbol}, %function; .p2align 4; {symbol}: " + _JUMPS[platform.machine()]
    lines = [entry.format(symbol=symbol, index=index, offset=8 * index) for index, symbol in enumerate(entries)]
    (folder / "jumps.s").write_text("\n".join([".text", *lines, '.section .note.GNU-stack,"",%progbits\n']), "utf-8")
    quoted = [",".join(f'"{name}"' for name in names) for names in (entries, entries.values())]
    (folder / "routes.cpp").write_text(
        _SOURCE % {"symbols": quoted[0], "operators": quoted[1], "count": len(entries)}, "utf-8"
    )
    sources = [str(folder / "routes.cpp"), str(folder / "jumps.s")]
    toolchain.BUILDER.run(
        [
            *compiler,
            "-shared",
            "-fPIC",
            *sources,
            "-o",
            str(folder / "switchboard.so"),
            *native.LINK,
            "-ldl",
        ]
    )
