"""A trace as a tree, and in the Trace Event Format."""

import itertools
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from torchtare.model.traces import Entry, Trace
from torchtare.report import traces
from torchtare.taps import profiles


def trace(*entries):
    return Trace("s/a/f/cpu/active", list(entries), 1, False, [])


def test_time_nests_the_tree_and_the_features_own_events_are_marked():
    late, line = Entry("late", 9000, 500, counted=False), Entry("a\nline", 2000)
    found = traces.as_tree(trace(late, line, Entry("outer", 1000, 5000, counted=False)))
    assert found.splitlines()[2:] == ["  outer  5.00 µs", "*   a line", "  late  500 ns"]


def test_entries_with_no_time_keep_their_nesting_in_the_file():
    entries = [Entry(name, depth=depth) for name, depth in [("a", 0), ("b", 1), ("c", 2), ("d", 1), ("e", 0)]]
    title, *events = traces.as_perfetto(trace(*entries))["traceEvents"]
    assert [(each["ts"], each["dur"]) for each in events] == [(0, 4), (1, 2), (2, 1), (3, 1), (4, 1)]
    assert "records no times" in title["args"]["name"]


@given(st.lists(st.tuples(st.integers(0, 50), st.none() | st.integers(0, 50), st.integers(1, 2)), max_size=12))
def test_spans_on_a_thread_never_overlap_in_part(extents):
    """The format asks for that, and Perfetto drops a span that breaks it."""
    entries = [Entry("e", start * 1000, length and length * 1000, thread) for start, length, thread in extents]
    _, *events = traces.as_perfetto(trace(*entries))["traceEvents"]
    assert len(events) == len(entries)
    for one, other in itertools.permutations([each for each in events if each["ph"] == "X"], 2):
        if one["tid"] == other["tid"]:
            assert not one["ts"] < other["ts"] < one["ts"] + one["dur"] < other["ts"] + other["dur"]


def test_an_event_whose_name_torch_has_garbled_is_still_read():
    class Node:
        name = property(lambda _: b"model.py(1): \xd8x".decode())

    event = SimpleNamespace(name=lambda: Node().name)
    assert profiles.name_of(Node()) == profiles.name_of(event) == "model.py(1): \ufffdx"
