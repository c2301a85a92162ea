"""Every request has a handler, and says how the answers of several ranks are joined."""

import inspect

import pytest

from builders import piece
from torchtare.model import protocol
from torchtare.model.samples import Habits, Usage
from torchtare.worker.handlers import HANDLERS


def test_every_request_has_a_handler():
    classes = (each for name, each in vars(protocol).items() if inspect.isclass(each) and not name.startswith("_"))
    assert {each for each in classes if issubclass(each, protocol.Request)} == {
        *HANDLERS,
        protocol.Request,
        protocol.Exit,
    }


def test_a_request_that_does_not_say_how_to_join_cannot_be_made():
    class Careless(protocol.Request[int]):
        pass

    with pytest.raises(TypeError, match="join"):
        Careless()


@pytest.mark.parametrize(
    ("asked", "answers", "joined"),
    [
        (protocol.TimeSteps(1), [piece(1, usage=Usage(1, 1, 0, 0)), piece(2, usage=Usage(1, 1, 0, 0))], piece(2)),
        (protocol.At(0, protocol.TimeEachStep(2)), [[1, 5], [3, 4]], [3, 5]),
        (protocol.CountEvents(), [3, 7], 7),
        (protocol.ReadMemory(), [3, None], None),
        (protocol.ReadHabits(), [Habits(False, True), Habits(True, False)], (True, True)),
        (protocol.LeaveState(), [(1, 9), (2, 3)], (2, 9)),
        (protocol.ReadNotes(), [["a"], ["b"]], ["a", "b"]),
        (protocol.CountCalls((), 1), [{"f": 1, "g": 4}, {"f": 2, "g": 0}], {"f": 2, "g": 4}),
    ],
)
def test_the_slowest_or_busiest_rank_decides(asked, answers, joined):
    assert asked.join(answers) == joined
