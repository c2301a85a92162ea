"""An agent under torchrun, and the orders that anyone could put into the store."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import builders
from torchtare.commands.job_orders import Orders
from torchtare.errors import SetupError
from torchtare.model import messages, protocol
from torchtare.model.jobs import Job, JobStore, Launch, Library, Preload, Reference, Survey, World
from torchtare.model.plan import Side
from torchtare.model.workloads import PytestTest
from torchtare.process.link import Seat
from torchtare.sides import isolation

GROUP = builders.group(world=World("gloo", 2, spans_the_job=True))
SIDE = Side("head", "head", Path("/shop"), (Path("/shop"),), launch=Launch((("MODE", "a"),)))
STORE = JobStore("first", 29500, "torchtare/group-1", 0, 1)
JOB = Job(GROUP.workload, {}, GROUP.feature, "cpu", 1, GROUP.world, rank=1, rendezvous=STORE)
IMPORTS, OWN = isolation.imports(GROUP, SIDE, [SIDE]), isolation.own_code(GROUP, [SIDE])


@pytest.fixture
def orders():
    plan = SimpleNamespace(sides=[SIDE], groups=[GROUP], pool=SimpleNamespace(scratch=Path("/scratch")))
    return Orders(plan, Seat({"RANK": "1", "MASTER_ADDR": "first", "MASTER_PORT": "29500", "LOCAL_WORLD_SIZE": "1"}))


def opening(launch=SIDE.launch, preload=None):
    return messages.Open(0, launch, 60, 1, preload, 0)


def asking(request):
    return messages.Ask(0, request)


def setting_up(**changes):
    return asking(protocol.SetUp(replace(JOB, **changes), ("idle",)))


@pytest.mark.parametrize(
    "order",
    [
        opening(),
        setting_up(seed=7),
        asking(protocol.EnterSide(IMPORTS)),
        asking(protocol.At(1.5, protocol.FirstStep("/scratch/3.output"))),
    ],
)
def test_what_its_own_plan_defines_is_carried_out(orders, order):
    assert orders.vetted(order) == order


@pytest.mark.parametrize(
    "order",
    [
        opening(Launch(python="/bin/other")),
        opening(Launch((("LD_PRELOAD", "/other.so"),))),
        opening(Launch(libraries=("/other.so",))),
        setting_up(workload=Reference("other", "work")),
        setting_up(params={"command": "other"}),
        setting_up(feature=replace(GROUP.feature, args={"file": "other"})),
        setting_up(prepared=(None, "/other.so")),
        asking(protocol.SetUp(JOB, ("__init__",))),
        asking(protocol.At(0, protocol.SurveyFeature(Reference("other", "Feature")))),
        asking(protocol.ReadSignature(Reference("", "other.name"))),
        asking(protocol.Collect(PytestTest("/other"))),
        asking(protocol.EnterSide(replace(IMPORTS, first=("/other",)))),
        asking(protocol.EnterSide(replace(IMPORTS, swapped=(("/torch/a.py", "/other.py"),)))),
        asking(protocol.CompareOutputs("/other", "/scratch/1.output")),
        asking(protocol.FirstStep("/scratch/../other")),
        messages.Hello("other", 0, 1, {}),
    ],
)
def test_anything_else_is_refused(orders, order):
    with pytest.raises(SetupError, match="refused an order"):
        orders.vetted(order)


def test_the_rest_of_a_side_and_the_stores_address_are_its_own(orders):
    assert orders.vetted(setting_up(rendezvous=STORE._replace(host="other"))) == setting_up()
    sent = replace(IMPORTS, lent=(("yaml", "/other.py"),), directory="/other", audited=True)
    assert orders.vetted(asking(protocol.EnterSide(sent))).request.imports == replace(IMPORTS, audited=True)


def test_an_order_may_name_what_a_worker_on_this_machine_has_found(orders):
    traced, library = Launch((("TRACE", "1"),)), Library("json")
    orders.learn(protocol.SurveyFeature(GROUP.feature), Survey({"active": traced}), {library: 0.1})
    sent = opening(traced.within(SIDE.launch), Preload((Library("other"), library), OWN))
    assert orders.vetted(sent) == replace(sent, preload=Preload((library,), OWN))
