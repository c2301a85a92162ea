"""Hands each kind of existing workload to its module, which is imported only then, with the library that it needs."""

import functools
from collections.abc import Callable, Iterator

from torchtare.model.workloads import AsvBenchmark, Found, PytestTest
from torchtare.worker.loading import Loader


def collect(loader: Loader, workloads: PytestTest | AsvBenchmark) -> list[Found]:
    if isinstance(workloads, PytestTest):
        from torchtare.worker.existing import tests

        return tests.collect(workloads, loader.folders.own)
    from torchtare.worker.existing import asv

    return asv.collect(workloads)


def load(loader: Loader, workload: PytestTest | AsvBenchmark) -> Callable[[], Iterator[object]]:
    """Returns a workload function."""
    folders = loader.folders
    if isinstance(workload, PytestTest):
        from torchtare.worker.existing import tests

        return functools.partial(tests.workload, workload, folders.own)
    from torchtare.worker.existing import asv

    loader.leave_out(workload.source)
    return functools.partial(asv.workload, workload, folders.own, folders.sides)
