"""What the processes of a torchrun job send each other, and when they refuse to work together."""

import pickle

import pytest

from torchtare.commands import job
from torchtare.model import messages, protocol
from torchtare.model.jobs import Imports, Job, JobStore, Launch, Library, Reference, World
from torchtare.model.profiles import Share, Spot
from torchtare.model.samples import Slice
from torchtare.model.wire import Wire
from torchtare.process.link import Seat

HERE = Wire({"root": "/home/a/shop", "scratch": "/tmp/one", "base": "/tmp/one/base/home/a/shop"})
THERE = Wire({"root": "/srv/shop", "scratch": "/tmp/two", "base": "/tmp/two/base/srv/shop"})


@pytest.mark.parametrize(
    "message",
    [
        messages.Ask(1, protocol.At(2.5, protocol.TimeSteps(3))),
        protocol.SetUp(
            Job(Reference("w", "f"), {"a": ["tuple", {"b": None}]}, None, "cpu", 1, World("gloo", 2, True)), ("idle",)
        ).for_rank(1, JobStore("host", 1, "p", 0, 1)),
        messages.Answer(1, protocol.Reply("value", Slice(1, 2, 3, 0, 0, None)), libraries={Library("模型"): 0.5}),
        {Spot("operator", "aten::mm"): Share(1, 2, float("inf"))},
    ],
)
def test_a_message_arrives_as_it_was_sent(message):
    assert repr(THERE.decode(HERE.encode(message))) == repr(message)


@pytest.mark.parametrize("kind", [messages.Heartbeat, protocol.CleanUp])
def test_a_message_with_no_fields_keeps_its_kind(kind):
    assert type(THERE.decode(HERE.encode(kind()))) is kind


def test_a_path_leads_to_the_same_place_on_the_other_machine():
    sent = Imports(("/home/a/shop/src", "/tmp/one/base/home/a/shop", "/home/a/shopping", "/data/home/a/shop"))
    assert THERE.decode(HERE.encode(sent)).first == ("/srv/shop/src", "/tmp/two/base/srv/shop", *sent.first[2:])
    launch = Launch((("PYTHONPATH", "/tmp/one/torch:/opt/lib:/home/a/shop"),))
    assert THERE.decode(HERE.encode(launch)).env == (("PYTHONPATH", "/tmp/two/torch:/opt/lib:/srv/shop"),)


@pytest.mark.parametrize(
    "data",
    [pickle.dumps(messages.Finish(0)), b'["os.getcwd"]', b'["messages.Finish"]', b'"\\u0000nowhere\\u0000"', b"[]"],
)
def test_nothing_but_our_own_data_is_read(data):
    with pytest.raises(ValueError, match=r"not a message|codec"):
        THERE.decode(data)


def test_machines_that_differ_are_named_together():
    hellos = {
        rank: messages.Hello(f"node{rank}", 0, 1, {"the head's torch": "2.13.0" if rank < 2 else "2.11.0"})
        for rank in range(4)
    }
    assert job.disagreements(hellos) == [
        "on rank 2 (node2), rank 3 (node3): the head's torch is 2.11.0, and 2.13.0 on rank 0 (node0); "
        "give every machine the same"
    ]
    assert job.disagreements({rank: hellos[rank] for rank in range(2)}) == []


def test_only_torchrun_makes_a_job_and_its_variables_reach_no_workload():
    by_hand = {"RANK": "1", "WORLD_SIZE": "2"}
    assert (Seat.taken_from(by_hand), len(by_hand)) == (None, 2)
    environment = by_hand | {"TORCHELASTIC_RUN_ID": "a", "GLOO_SOCKET_IFNAME": "eth0"}
    seat = Seat.taken_from(environment)
    assert (seat.rank, seat.size, environment) == (1, 2, {"GLOO_SOCKET_IFNAME": "eth0"})
