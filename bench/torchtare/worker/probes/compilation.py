"""Counts what `torch.compile` does, and redirects its caches to a given folder."""

import os
import sys
from collections.abc import Callable
from typing import Any

from torchtare.model.jobs import Compilation

_CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUDA_CACHE_PATH")
POOL_SIZE = "TORCHINDUCTOR_COMPILE_THREADS"


def size_pool(size: int | None) -> None:
    """Sets how many processes Inductor compiles in. With None it decides by the cores that this process has.

    It decides when it is imported, which may have been in the unpinned parent. With more than one, any CUDA input
    starts a pool, whose interpreter then imports torch on the timed core.
    """
    os.environ.pop(POOL_SIZE, None)
    os.environ.update({POOL_SIZE: str(size)} if size else {})
    if config := sys.modules.get("torch._inductor.config"):
        config.compile_threads = config.decide_compile_threads()  # type: ignore[attr-defined]


def keep_caches_in(folder: str) -> None:
    os.environ.update({name: os.path.join(folder, name.lower()) for name in _CACHE_VARIABLES})
    # Inductor's precompiled headers ignore these variables, and their folder is fixed when Inductor is imported.
    if codecache := sys.modules.get("torch._inductor.codecache"):
        headers = os.path.join(folder, "headers")
        vars(codecache).update(_HEADER_DIR=headers, _HEADER_LOCK_DIR=os.path.join(headers, "locks"))


class Watch:
    """Counts compilations and calls of compiled graphs.

    Counting slows each call, so use it only in a process whose steps are not timed.
    """

    def __init__(self) -> None:
        from torch._dynamo.output_graph import OutputGraph

        self._graph_calls = self._operators = 0
        output_graph: Any = OutputGraph
        compile_graph = output_graph.call_user_compiler

        def call_user_compiler(owner: Any, module: Any, *args: Any, **kwargs: Any) -> Callable[..., Any]:
            operators = sum(node.op.startswith("call") for node in module.graph.nodes)
            return self._counted(compile_graph(owner, module, *args, **kwargs), operators)

        output_graph.call_user_compiler = call_user_compiler

    def so_far(self) -> Compilation:
        from torch._dynamo import convert_frame, utils

        return Compilation(
            graphs=utils.counters["stats"]["unique_graphs"],
            breaks=sum(utils.counters["graph_break"].values()),
            recompiles=sum(max(0, count - 1) for count in convert_frame.FRAME_COMPILE_COUNTER.values()),
            graph_calls=self._graph_calls,
            operators=self._operators,
        )

    def _counted(self, graph: Callable[..., Any], operators: int) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            self._graph_calls += 1
            self._operators += operators
            return graph(*args, **kwargs)

        return call
