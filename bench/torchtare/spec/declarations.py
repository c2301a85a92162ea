"""Reads a feature that is declared in YAML, and checks the names in it against the code."""

from dataclasses import replace
from typing import Any

from torchtare.errors import suggest
from torchtare.model.jobs import STATES, UNCHANGED, CallableSignature, Declaration, DeclaredState, Reference
from torchtare.model.pieces import Removal
from torchtare.spec import signatures
from torchtare.spec.problems import Place
from torchtare.spec.schema import Events, Feature, State, TakeOut


def read(place: Place, known: signatures.Signatures) -> Declaration | None:
    """Returns the declaration, or None if it has problems, which are recorded at `place`."""
    before = len(place.problems)
    feature = place.validate(Feature)
    assert feature
    if place.has("take_out"):
        return _taken_out(place, feature)
    states = {}
    for name in STATES:
        if node := getattr(feature, name):
            states[name] = _state(place.inside(node), known)
        elif node is not False and (node is not None or name == "idle"):
            states[name] = UNCHANGED
    events = _events(place.inside(feature.events), known) if feature.events not in (None, False) else None
    if len(place.problems) > before:
        return None
    if len(states) < 2:
        raise ValueError("a feature needs two of the states absent, idle and active; add one")
    if feature.events is None:
        raise ValueError("it cannot prove that it fired; add 'events:' with log, label or calls, or 'events: false'")
    return Declaration(states, events)


def _taken_out(place: Place, feature: Feature) -> Declaration | None:
    before = len(place.problems)
    for key in filter(place.has, (*STATES, "events")):
        place.complain(f"'take_out' gives the states and the events itself; remove '{key}'", key)
    given = place.inside(feature.take_out).validate(TakeOut) if feature.take_out else None
    if len(place.problems) > before:
        return None
    keys: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in given or ()}
    removal = Removal(**keys)
    if not (removal.calls or removal.calls_after_arguments or removal.keywords or removal.functions or removal.methods):
        raise ValueError("'take_out' names nothing; let 'torchtare audit --write' fill it in")
    return Declaration({"absent": replace(UNCHANGED, removal=removal), "active": UNCHANGED}, ("take_out", ""))


def check_arguments(place: Place, callee: str, signature: CallableSignature, args: dict[str, Any]) -> None:
    unknown = [key for key in args if key not in signature.parameters and not signature.takes_any]
    for key in unknown:
        place.complain(f"{callee}() has no parameter '{key}'; {suggest(key, signature.parameters)}", "args", key)
    for key in () if unknown else signature.required:
        if key not in args:
            place.complain(f"{callee}() needs '{key}'; give it under 'args:'")


def _state(place: Place, known: signatures.Signatures) -> DeclaredState:
    state = place.validate(State)
    assert state
    for dotted in state.set:
        _look_up(place, known, dotted, "set", dotted)
    manager = None
    if state.manager:
        try:
            manager = signatures.reference(state.manager, place.path)
            signature = known.of(manager, place.path)
            if not isinstance(signature, CallableSignature):
                raise ValueError(f"'{manager.name}' is a whole feature; write 'use:' in place of the states")
            check_arguments(place, manager.name, signature, state.args)
        except ValueError as error:
            place.complain(str(error), "with")
    elif state.args and not place.has("with"):
        place.complain("'args' are the keywords of 'with'; add that, or remove them", "args")
    manager = manager and replace(manager, args=state.args)
    return DeclaredState(state.env, state.set, state.log, manager, tuple(state.drop_labels), state.argv)


def _events(place: Place, known: signatures.Signatures) -> tuple[str, str] | None:
    before = len(place.problems)
    events = place.validate(Events)
    assert events
    given = list(events.model_dump(exclude_none=True).items())
    if len(given) != 1 and len(place.problems) == before:
        place.complain("'events' counts exactly one of log, label and calls; name one")
    if events.calls and _look_up(place, known, events.calls, "calls") is False:
        place.complain(f"'{events.calls}' cannot be called; name a function, a method or a class", "calls")
    return given[0] if given else None


def _look_up(place: Place, known: signatures.Signatures, dotted: str, *steps: str) -> bool | None:
    """Returns whether the dotted name is callable. If it does not exist, records the problem and returns None."""
    try:
        signature = known.of(Reference("", dotted), place.path)
    except ValueError as error:
        place.complain(str(error), *steps)
        return None
    assert isinstance(signature, CallableSignature)
    return signature.takes_any
