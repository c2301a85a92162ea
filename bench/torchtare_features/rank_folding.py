"""Dynamo folds `get_rank()` and `get_world_size()` into constants (pytorch PR 109029).

It is an optimisation, so it has no `idle` and its overhead can be below zero.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch._dynamo.variables import torch as variables

from torchtare.taps import names
from torchtare_features.availability import need
from torchtare_features.logged import Logged

_FUNCTION: Any = variables.TorchInGraphFunctionVariable


class RankFolding(Logged):
    """An event is one call that Dynamo traced and left out of its graph."""

    idle = None  # type: ignore[assignment]
    _fires_on = "a step under torch.compile that calls get_rank() or get_world_size()"

    def __init__(self) -> None:
        super().__init__()
        self._folded = (need("torch.distributed.get_rank"), need("torch.distributed.get_world_size"))

    @contextmanager
    def absent(self) -> Iterator[None]:
        """Removes the functions from Dynamo's folding table, and from the handlers that later releases also use."""
        with patch.dict(variables.constant_fold_functions) as table, patch.dict(_FUNCTION._get_handlers()) as handlers:
            for function in self._folded:
                table.pop(function, None)
                handlers.pop(function, None)
            with self._watched():
                yield

    @contextmanager
    def active(self) -> Iterator[None]:
        # `absent` builds this table on entry, so `active` must too, or its first step would pay for it.
        _FUNCTION._get_handlers()
        with self._watched():
            yield

    def _watched(self) -> Any:
        call_function = _FUNCTION.call_function

        def watching(variable: Any, tx: Any, *args: Any, **kwargs: Any) -> Any:
            result = call_function(variable, tx, *args, **kwargs)
            ours = any(variable.value is function for function in self._folded)
            if ours and all(node.target is not variable.value for node in tx.output.graph.nodes):
                self._log.append(f"{variable.value.__name__}() = {result.as_python_constant()}")
            return result

        return names.assigned(_FUNCTION, "call_function", watching)
