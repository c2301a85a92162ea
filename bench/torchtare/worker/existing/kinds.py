"""Hands each kind of existing workload to its module, which is imported only then, with the library that it needs."""

import functools
from collections.abc import Callable, Iterator

from torchtare.model.workloads import AsvBenchmark, Existing, Found, PytestTest, Script
from torchtare.worker.existing import script
from torchtare.worker.loading import Loader


def collect(loader: Loader, workloads: PytestTest | AsvBenchmark) -> list[Found]:
    if isinstance(workloads, PytestTest):
        from torchtare.worker.existing import tests

        return tests.collect(workloads, loader.folders.own)
    from torchtare.worker.existing import asv

    return asv.collect(workloads)


def load(loader: Loader, workload: Existing, argv: Callable[[], tuple[str, ...]]) -> Callable[[], Iterator[object]]:
    """Returns a workload function. `argv` gives the arguments that the state adds, once that has been entered."""
    folders = loader.folders
    if isinstance(workload, Script):
        return lambda: script.workload(workload, argv(), loader.seen_as)
    if isinstance(workload, PytestTest):
        from torchtare.worker.existing import tests

        return functools.partial(tests.workload, workload, folders.own)
    from torchtare.worker.existing import asv

    loader.leave_out(workload.source)
    return functools.partial(asv.workload, workload, folders.own, folders.sides)
