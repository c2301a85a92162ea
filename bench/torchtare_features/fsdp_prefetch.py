"""The `record_function` labels that make FSDP's prefetching visible in a profile (pytorch PR 105985)."""

import torch

import torchtare
from torchtare.taps import profiles
from torchtare_features.profiled import PythonLabels

LABELS = (
    "FullyShardedDataParallel._pre_forward_prefetch",
    "FullyShardedDataParallel._pre_backward_prefetch",
    "FullyShardedDataParallel._post_backward_prefetch",
    "FSDP::forward_prefetch",
    "FSDP::backward_prefetch",
)


class FsdpPrefetch(PythonLabels):
    _fires_on = "a model under FSDP"
    _globs = tuple(f"{label}*" for label in LABELS)

    def __init__(self) -> None:
        if not torch.distributed.is_available():
            raise torchtare.Skip("this build of torch has no torch.distributed")

    def _is_label(self, event: profiles.Event) -> bool:
        return bool(event.name().startswith(LABELS))
