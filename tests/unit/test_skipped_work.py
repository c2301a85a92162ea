"""Steps that do not do the work that they seem to: it is left unrun, done only at first, or queued on one core."""

import asyncio
import functools
import gc
import importlib
import itertools
import sys

import pytest
import torch

import builders
from fakes import FakeLauncher, Program, finished, measure, prepared
from torchtare.engine import fading, inspection
from torchtare.model import protocol
from torchtare.model.samples import SkippedWork
from torchtare.process.launcher import Failed
from torchtare.worker.probes import skipped_work, unrun


def generator():
    yield from range(3)


async def coroutine():
    pass


async def async_generator():
    yield 1
    yield 2


def drawn_from(iterator):
    next(iterator)
    return iterator


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (generator, r"output is a generator .* list\("),
        (coroutine, r"output is a coroutine .* asyncio\.run"),
        (async_generator, "output is an async generator"),
        (lambda: map(str, range(3)), "a lazy 'map'"),
        (lambda: filter(None, [1, 2]), "a lazy 'filter'"),
        (lambda: map(str, {"a": 1}.items()), "a lazy 'map'"),
        (lambda: enumerate(map(str, torch.ones(2))), "a lazy 'enumerate'"),
        (lambda: itertools.chain(generator(), [1]), "a lazy 'chain'"),
        (lambda: (1, {"rest": [generator()]}), r"output\[1\]\['rest'\]\[0\] is a generator"),
        (lambda: [generator()] * 2, "is a generator"),
    ],
)
def test_work_that_is_returned_and_never_run_is_refused(step, message):
    returned = unrun.Returned(step())
    with pytest.raises(TypeError, match=message):
        returned.check_that_it_ran()


def test_other_iterators_are_let_through():
    kept, run_later, loop = generator(), generator(), []
    loop.append(loop)
    started = async_generator()
    with pytest.raises(StopIteration):
        started.asend(None).send(None)
    awaited = coroutine()
    returned = unrun.Returned(
        [
            *(kept, run_later, loop, started, awaited),
            *map(drawn_from, (generator(), map(str, range(3)), map(str, [1, 2]), map(str, generator()))),
            *(iter([1]), zip([1], [2], strict=True), range(3), torch.ones(1), map(str, [])),
        ]
    )
    assert list(run_later) == [0, 1, 2]
    asyncio.run(awaited)
    del run_later, started, awaited
    returned.check_that_it_ran()
    del kept
    with pytest.raises(TypeError, match=r"output\[0\] is"):
        returned.check_that_it_ran()


def work():
    return [torch.ones(2) + 1 for _ in range(500)]


def used_up():
    batches = iter(range(20))
    return lambda: [work() for _ in batches]


def used_up_later():
    batches = iter(range(10))
    return lambda: None if next(batches, None) is None else work()


def used_up_loader():
    return functools.partial(list, iter(torch.utils.data.DataLoader(torch.ones(2000, 2))))


def skipped_by(step):
    return skipped_work.find(step, 3, 20, 100)


@pytest.mark.parametrize("workload", [used_up, used_up_later, used_up_loader, lambda: functools.cache(work)])
def test_work_that_later_steps_skip_is_found(workload):
    assert fading._is_most_of_the_work(skipped_by(workload()))


def test_a_finalizer_that_the_collector_happens_to_run_is_not_skipped_work():
    class Garbage:
        def __del__(self):
            work()

    gc.collect()
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    assert skipped_by(lambda: list(map(set, [()] * 5000)))[:2] == (0, 0)


def test_warm_up_and_recurring_work_are_not_skipped_work(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("for _ in range(10_000):\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    model, x, count = torch.nn.LazyLinear(4), torch.ones(4), itertools.count()

    def step():
        importlib.import_module("imported_late")
        model(x)
        if next(count) % 50 == 0:
            work()

    assert skipped_by(step)[:2] == (0, 0)
    del sys.modules["imported_late"]


def fading_program(first, **changes):
    return Program(lambda _, step: 1e-5 if step else first, skipped_work=SkippedWork(10**7, 10**7, 10**4), **changes)


def gate(base, head, **changes):
    [row] = measure({"base": base, "head": head}, states=("plain",), **changes).rows
    return row, {check.name: check.verdict for check in row.checks}.get("first_step")


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (fading_program(0.01), fading_program(0.03), "slower"),
        (fading_program(0.01), fading_program(0.01), "same"),
        (Program(lambda *_: 1e-5), fading_program(0.01), "slower"),
        (fading_program(0.01), Program(lambda *_: 1e-5), "faster"),
    ],
)
def test_a_gate_compares_the_first_step_if_either_side_fades(base, head, verdict):
    row, found = gate(base, head)
    assert (row.verdict, found, row.regressed) == ("same", verdict, verdict == "slower")
    assert fading.WARNING in row.warnings


def test_a_first_step_that_only_warms_up_is_left_out():
    row, found = gate(*(Program(lambda _, step, first=first: 1e-5 if step else first) for first in (1, 30)))
    assert (row.verdict, found, row.warnings) == ("same", None, [])


def test_a_case_that_measures_its_first_step_is_not_warned():
    row, found = gate(fading_program(0.01), fading_program(0.03), first_step=True)
    assert (row.verdict, found, row.warnings) == ("slower", None, [])


def raising_in_a_timed_first_step(error):
    def on_request(worker, request):
        if isinstance(request, protocol.FirstStep) and not worker.verifying:
            raise error

    return fading_program(0.01, on_request=on_request)


def test_a_first_step_that_breaks_fails_its_row():
    row, _ = gate(fading_program(0.01), raising_in_a_timed_first_step(Failed("boom")))
    assert (row.status, row.reason) == ("failed", "on the head: boom")


@pytest.mark.parametrize(("share", "cores", "warned"), [(0.5, None, True), (0.02, None, False), (0.5, 2, False)])
def test_threads_that_share_one_core_get_a_warning(share, cores, warned):
    launcher = FakeLauncher({"head": Program(other_threads=share)})
    context = launcher.context()
    context.cores[:] = [0, 1]
    [row] = finished(prepared(context, [builders.group(states=("plain",), cores=cores)])).rows
    assert row.warnings == [inspection.SHARED_CORE] * warned
