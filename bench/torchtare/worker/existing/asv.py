"""Finds and runs asv's benchmarks with asv's own runner library."""

import fcntl
import hashlib
import itertools
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv_runner import discovery
from asv_runner.benchmarks.mark import SkipNotImplemented

from torchtare.errors import Explained
from torchtare.feature import Skip, Step, StepWithSetUp
from torchtare.model.workloads import AsvBenchmark, Found


def collect(benchmarks: AsvBenchmark) -> list[Found]:
    discovery.update_sys_path(benchmarks.source)
    return [
        Found(each.name, "", tuple(zip(each.param_names, values, strict=True)), each.version, _timeout(each))
        for each in {each.name: each for each in discovery.disc_benchmarks(benchmarks.source)}.values()
        for values in itertools.product(*each.params)
    ]


def _timeout(benchmark: Any) -> float:
    return float(max(benchmark.timeout or 0, benchmark.setup_cache_timeout or 0))


def workload(wanted: AsvBenchmark, folder: str, sides_folder: str) -> Iterator[Step | StepWithSetUp]:
    """As under asv, it runs in an empty folder, or in the one where its `setup_cache` ran."""
    if wanted.left_out:
        raise Skip(wanted.left_out)
    benchmark = discovery.get_benchmark_from_name(wanted.source, wanted.name)
    if benchmark.type != "time" or not _runs_in_this_process(benchmark):
        raise Skip("only asv's time_ benchmarks have a step to time")
    # Parameters can come from the code under test, so their places may differ between the sides.
    combinations = list(itertools.product(*benchmark.params))
    if wanted.values not in combinations:
        raise Explained(f"on this side, {wanted.name} has no parameters {', '.join(wanted.values)}")
    benchmark.set_param_idx(combinations.index(wanted.values))
    os.chdir(folder)
    try:
        benchmark.set_cache(_cache(benchmark, wanted.source, Path(sides_folder)))
        if benchmark.do_setup():
            raise Skip("its setup raised NotImplementedError, or skip_params lists these parameters")
    except NotImplementedError as error:
        raise Skip(str(error) or "it raised NotImplementedError") from None
    args = benchmark._build_params()

    def step(_: object = None) -> object:
        try:
            return benchmark.func(*args)
        except SkipNotImplemented as error:
            raise Skip(str(error)) from None

    # asv's runner tears down and sets up again before each timed call, whatever the benchmark's `number` is.
    yield StepWithSetUp(step, benchmark.redo_setup) if benchmark._setups else step
    benchmark.do_teardown()


def _runs_in_this_process(benchmark: Any) -> bool:
    """A `timeraw_` benchmark has the type of a time too, and gives code for a new interpreter."""
    return not type(benchmark).__name__.startswith("Timeraw")


def _cache(benchmark: Any, source: str, sides_folder: Path) -> object:
    """The first process of a side runs `setup_cache`, and the others load what it returned."""
    if benchmark.setup_cache_key is None:
        return None
    key = f"{source} {benchmark.setup_cache_key}"
    folder = sides_folder / hashlib.sha256(key.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    kept = folder.with_suffix(".pickle")
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            unfinished = kept.with_suffix(".unfinished")
            unfinished.write_bytes(pickle.dumps(benchmark.do_setup_cache()))
            unfinished.replace(kept)
    return pickle.loads(kept.read_bytes())
