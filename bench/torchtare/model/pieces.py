"""What an audit sees of a program, and how a piece of instrumentation is taken out of it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from torchtare.model.kinds import Kind


@dataclass(frozen=True)
class Removal:
    """A call is written `file:function:callee`, a function `file:function`, and a method `module.Class.glob`."""

    calls: tuple[str, ...] = ()
    """These are not made, and their arguments are not worked out."""
    calls_after_arguments: tuple[str, ...] = ()
    keywords: dict[str, dict[str, Any]] = field(default_factory=dict)
    """These calls are made, with keywords that switch them off."""
    functions: tuple[str, ...] = ()
    results: dict[str, bool | int] = field(default_factory=dict)
    """What such a function has to give: a truth value, or a tuple of so many items."""
    methods: tuple[str, ...] = ()
    except_in: tuple[str, ...] = ()
    """The methods still work when a function of one of these names has called them."""
    lasting: bool = False
    """Whether one call is enough to act in every later step, as that which registers a hook is."""

    def __or__(self, other: "Removal") -> "Removal":
        joined: dict[str, Any] = {}
        for name in (each.name for each in fields(self)):
            own, others = getattr(self, name), getattr(other, name)
            joined[name] = tuple(dict.fromkeys(own + others)) if isinstance(own, tuple) else own | others
        return Removal(**joined)


class Spot(NamedTuple):
    """A place where time is spent."""

    form: Literal["function", "call", "method"]
    """It is a function of the project, its call of a known kind, or a library's call of a known method."""
    target: str
    """How a `Removal` names it."""
    kind: Kind | None = None
    title: str = ""
    """The name of its function, class or hook."""


@dataclass
class Call:
    """All the calls of one spot that came by one path."""

    spot: Spot
    where: str = ""
    """The nearest line of the project, as `file:line`."""
    steps: dict[int, list[int]] = field(default_factory=dict)
    """The number of calls and their nanoseconds, for each step that has any. The set-up is step -1."""
    trains: bool = False
    """Whether a step ended in it, or its code could change the weights, the gradients or the schedule."""
    results: set[str] = field(default_factory=set)
    """What it has returned: `none`, `true`, `false`, `figures`, `data`, or the length of a tuple of figures."""
    names: set[str] = field(default_factory=set)
    """Those of the functions or methods that were called."""
    needs_its_arguments: bool = False
    """Whether working them out runs another spot, or for a function, any code at all."""
    inside: dict[Spot, "Call"] = field(default_factory=dict)


class TrainingState(NamedTuple):
    """Checksums of what training has come to."""

    weights: tuple[str, ...]
    rest: tuple[str, ...]
    """Those of buffers, optimizers, copies of the weights and the outputs of the steps."""
