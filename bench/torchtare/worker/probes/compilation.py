"""Counts what `torch.compile` does, and redirects its caches to a given folder."""

import os
import sys
from collections.abc import Callable
from typing import Any

from torchtare.model.jobs import Compilation

_CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUDA_CACHE_PATH")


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

        self._graph_calls = 0
        output_graph: Any = OutputGraph
        compile_graph = output_graph.call_user_compiler
        output_graph.call_user_compiler = lambda *args, **kwargs: self._counted(compile_graph(*args, **kwargs))

    def so_far(self) -> Compilation:
        from torch._dynamo import convert_frame, utils

        return Compilation(
            graphs=utils.counters["stats"]["unique_graphs"],
            breaks=sum(utils.counters["graph_break"].values()),
            recompiles=sum(max(0, count - 1) for count in convert_frame.FRAME_COMPILE_COUNTER.values()),
            graph_calls=self._graph_calls,
        )

    def _counted(self, graph: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            self._graph_calls += 1
            return graph(*args, **kwargs)

        return call
