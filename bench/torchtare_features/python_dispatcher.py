"""The Python dispatcher, made to note each operator with its dispatch key."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import _ops
from torch._guards import CompileContext

from torchtare.model.traces import Entry
from torchtare.taps import names
from torchtare_features.availability import need
from torchtare_features.logged import Logged


class PythonDispatcher(Logged):
    """An event is one dispatch. Each goes on to its C++ kernel, so that no Python decomposition changes the step."""

    _fires_on = "a step that runs an operator"

    def __init__(self) -> None:
        super().__init__()
        self._enabled = need("torch._dispatch.python.enable_python_dispatcher")
        self._choose_kernel = need("torch._ops.OpOverload._get_dispatch")

    @contextmanager
    def active(self) -> Iterator[None]:
        def noting(operator: Any, key: Any) -> Any:
            if CompileContext.try_get():  # The compiler uses this dispatcher too, and needs its kernels.
                kernel = self._choose_kernel(operator, key)
                operator._uncache_dispatch(key)
                return kernel
            self._log.append((operator, key))
            return _ops.resolve_key(operator, key)

        for operator in _ops.get_cached_ops():  # torch consults `_get_dispatch` only when an operator's cache misses.
            operator._dispatch_cache.clear()
        with names.assigned(_ops.OpOverload, "_get_dispatch", noting), self._enabled():
            yield

    def _entry(self, item: Any) -> Entry:
        operator, key = item
        return Entry(f"{operator} [{key.name}]")
