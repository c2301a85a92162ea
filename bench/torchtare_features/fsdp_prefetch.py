"""The `record_function` labels that make FSDP's prefetching visible in a profile (pytorch PR 105985)."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch

import torchtare
from torchtare.feature import Step

LABELS = (
    "FullyShardedDataParallel._pre_forward_prefetch",
    "FullyShardedDataParallel._pre_backward_prefetch",
    "FullyShardedDataParallel._post_backward_prefetch",
    "FSDP::forward_prefetch",
    "FSDP::backward_prefetch",
)
_Label = Callable[..., AbstractContextManager[Any]]


class FsdpPrefetch(torchtare.Feature):
    _listens_to_more = True

    def __init__(self) -> None:
        if not torch.distributed.is_available():
            raise torchtare.Skip("this build of torch has no torch.distributed")
        self._counted = 0

    def absent(self) -> AbstractContextManager[None]:
        return _filtered(drop=True)

    def idle(self) -> AbstractContextManager[None]:
        return _filtered(drop=False)

    @contextmanager
    def active(self) -> Iterator[None]:
        with _filtered(drop=False):
            self._start_profiler()
            try:
                yield
            finally:
                self._profiler.stop()

    def events(self) -> int:
        """Counts the labels in the profile itself, which can be read only once it has stopped."""
        self._profiler.stop()
        recorded: Any = self._profiler.profiler
        self._counted += sum(event.name().startswith(LABELS) for event in recorded.kineto_results.events())
        self._start_profiler()
        return self._counted

    def _start_profiler(self) -> None:
        self._profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
        self._profiler.start()

    def _notes(self, state: str, step: Step) -> list[str]:
        return ["includes the profiler's own cost, for every operator and label"] if state == "active" else []


@contextmanager
def _filtered(*, drop: bool) -> Iterator[None]:
    """Every state goes through the filter, so that the filter's own cost cancels."""
    from torch.distributed.fsdp._fully_shard import _fsdp_param_group

    nothing = nullcontext()

    def around(record_function: _Label) -> _Label:
        def label(name: str, args: str | None = None) -> AbstractContextManager[Any]:
            return nothing if name.startswith(LABELS) and drop else record_function(name, args)

        return label

    with ExitStack() as patches:
        # FSDP1 looks the name up in torch.profiler at each use. FSDP2 imported it.
        for module in (torch.profiler, _fsdp_param_group):
            patches.enter_context(patch.object(module, "record_function", around(module.record_function)))
        yield
