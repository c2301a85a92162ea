"""Generates operators' entry points with the wheel's own torchgen, and compiles them without and with the trace."""

from functools import partial
from pathlib import Path
from typing import TypedDict

import torch

from torchtare_features import native
from torchtare_features.trace_build import toolchain

_DEFINES = {"plain": [], "traced": ["-DHAS_TORCH_SHOW_DISPATCH_TRACE"]}


class Libraries(TypedDict):
    plain: str
    traced: str
    operators: list[str]


def build(operators: list[str]) -> Libraries:
    folder = toolchain.BUILDER.cached("operators", " ".join(operators), partial(_compile, operators))
    return {"plain": str(folder / "plain.so"), "traced": str(folder / "traced.so"), "operators": operators}


def _compile(operators: list[str], folder: Path) -> None:
    command = [
        *toolchain.compiler(),
        *("-std=c++20", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC"),
        # Without these flags, the dispatcher's templates could bind to torch's own copies, which have no trace.
        *("-fvisibility=hidden", "-Wl,-Bsymbolic"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{native.TORCH / 'include'}",
        str(folder / "operators.cpp"),
    ]
    (folder / "operators.cpp").write_text(_source(set(operators)), "utf-8")
    toolchain.BUILDER.run(
        *([*command, *defines, "-o", str(folder / f"{name}.so"), *native.LINK] for name, defines in _DEFINES.items())
    )


def _source(operators: set[str]) -> str:
    import torchgen
    from torchgen.gen import ComputeOperators, parse_native_yaml
    from torchgen.utils import Target

    native = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native"
    parsed = parse_native_yaml(str(native / "native_functions.yaml"), str(native / "tags.yaml"))
    functions = [each for each in parsed.native_functions if each.func.name.unambiguous_name() in operators]
    headers = ["ATen/Tensor.h", "ATen/core/dispatch/Dispatcher.h"]
    headers += sorted({f"ATen/ops/{each.root_name}_ops.h" for each in functions})
    definitions = map(ComputeOperators(Target.DEFINITION, static_dispatch_backend_indices=[]), functions)
    return "\n".join([*(f"#include <{header}>" for header in headers), "namespace at::_ops {", *definitions, "}\n"])
