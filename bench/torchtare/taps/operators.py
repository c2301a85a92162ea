"""Adds up a profile by operator and label, as `key_averages` does.

That method makes a full record of each event first, which takes many times as long as the step did.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from torch._C._autograd import DeviceType
from torch.autograd.profiler_util import _filter_name, _rewrite_name

from torchtare.model.profiles import Share, Spot
from torchtare.taps.profiles import Event, name_of

_RUNTIME_CALL = re.compile(r"(cuda|cu|hip)[A-Z]")
"""Such a call is numbered by CUPTI, so its id can be that of an unrelated operator."""


@dataclass(slots=True)
class _Call:
    name: str
    is_label: bool
    start: int
    end: int
    own: int
    """The nanoseconds spent in this call and not in its children."""
    children: int = 0
    namesakes: int = 0
    """How many of its children have the same name as it does."""


def shares(events: Iterable[Event], steps: int) -> dict[Spot, Share]:
    """Returns each operator's and label's calls and time per step. An operator's own time includes its kernels."""
    calls, own = Counter[tuple[str, bool]](), Counter[tuple[str, bool]]()
    for thread in _threads(events):
        _nest(thread)
        for call in thread:
            # An operator that only calls its own overload counts as one call, not two.
            calls[call.name, call.is_label] += not call.children == call.namesakes == 1
            own[call.name, call.is_label] += call.own
    found: dict[Spot, Share] = {}
    for (name, is_label), count in calls.items():
        spot = Spot("label" if is_label else "operator", _rewrite_name(name, with_wildcard=True))
        before = found.get(spot, Share())
        seconds = before.own + own[name, is_label] / 1e9 / steps
        found[spot] = Share(before.calls + count / steps, seconds, seconds)
    return found


def _threads(events: Iterable[Event]) -> list[list[_Call]]:
    """Groups the host's calls by thread.

    A call that ends in another thread has no time of its own, and encloses nothing.
    """
    threads: dict[int, list[_Call]] = defaultdict(list)
    operators: dict[int, tuple[_Call, int]] = {}
    apart = []
    # Kernels, and the runtime's calls that launch them, link to an operator and so come after the operators.
    for event in sorted(events, key=lambda each: (each.linked_correlation_id(), each.start_ns(), -each.duration_ns())):
        name, link, start, took = name_of(event), event.linked_correlation_id(), event.start_ns(), event.duration_ns()
        if _filter_name(name) or event.is_hidden_event():
            continue
        call = _Call(name, event.is_user_annotation(), start, start + took, took)
        operator, thread = operators.get(link, (None, event.start_thread_id()))
        if event.device_type() != DeviceType.CPU:
            if operator and not call.is_label:
                operator.own += took
            elif not call.is_label:  # A replay of a graph, or a launch by Triton, has no operator.
                apart.append([call])
        elif event.is_async() or event.start_thread_id() != event.end_thread_id():
            call.own = 0
            apart.append([call])
        else:
            threads[thread].append(call)
            if not link and event.correlation_id() and not _RUNTIME_CALL.match(name):
                # CUPTI's own events, such as a request for a buffer, carry the id of the operator around them.
                operators.setdefault(event.correlation_id(), (call, thread))
    return [*threads.values(), *apart]


def _nest(thread: list[_Call]) -> None:
    """Take each call's time out of that of the innermost call around it."""
    around: list[_Call] = []
    for call in sorted(thread, key=lambda each: (each.start, -each.end)):
        while around and (call.start >= around[-1].end or call.end > around[-1].end):
            around.pop()
        if around:
            around[-1].own -= call.end - call.start
            around[-1].children += 1
            around[-1].namesakes += call.name == around[-1].name
        around.append(call)
