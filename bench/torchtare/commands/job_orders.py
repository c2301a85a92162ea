"""Decides which orders an agent of a torchrun job carries out.

Anyone who can reach torchrun's store can send one. So an order may only choose among the code, variables and paths
that this process's own command line, suites and checkouts define. Apart from that it may hold only numbers.
"""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torchtare.commands.planning import Plan
from torchtare.errors import SetupError
from torchtare.model import messages, protocol
from torchtare.model.jobs import PLAIN, STATES, Imports, Job, JobStore, Launch, Library, Preload, Survey
from torchtare.model.wire import Wire
from torchtare.process.link import Seat
from torchtare.sides import isolation

_ORDERS = (messages.ReadClock, messages.Open, messages.Ask, messages.ReadStack, messages.LetExit, messages.Close)


class Orders:
    """Implements the agent's `Vetting`."""

    def __init__(self, plan: Plan, seat: Seat) -> None:
        sides, groups = plan.sides, [each for each in plan.groups if each.spans_the_job]
        self._seat, self._sides = seat, sides
        self._in_scratch = re.compile(rf"{re.escape(str(plan.pool.scratch))}/(\d+\.output|tmp\w+)")
        self._features = {_key(group.feature) for group in groups}
        variants = [
            replace(group, workload=workload, feature=feature)
            for group in groups
            for workload in (group.workload, group.own_workload or group.workload)
            for feature in (group.feature, None)
        ]
        self._jobs = {
            _key([each.workload, each.name.params, each.feature, each.name.device, each.world]) for each in variants
        }
        self._imports = {
            _place(own): own for each in variants for side in sides for own in [isolation.imports(each, side, sides)]
        }
        self._own_code = {isolation.own_code(each, sides) for each in variants}
        threads = (Launch((("OMP_NUM_THREADS", str(group.threads)),)) for group in groups if group.threads)
        self._launches = [*(side.launch for side in sides), *threads]
        self._libraries: set[Library] = set()
        self._built: set[bytes] = set()

    def learn(self, request: object, answer: Any, libraries: dict[Library, float]) -> None:
        self._libraries.update(libraries)
        if isinstance(answer, Survey):
            self._launches += (each for each in answer.launches.values() if isinstance(each, Launch))
        if isinstance(request, protocol.BuildFeature):
            self._built.update(map(_key, answer))

    def vetted(self, order: object) -> Any:
        try:
            _require(isinstance(order, _ORDERS))
            return self._with_vetted_fields(order)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise SetupError(
                "it refused an order for something that its own command line, suites and checkout do not define; "
                "give every machine the same, and let only the job reach torchrun's store"
            ) from None

    def _with_vetted_fields(self, message: Any) -> Any:
        if not dataclasses.is_dataclass(message):
            return message
        fields = {each.name: getattr(message, each.name) for each in dataclasses.fields(message)}
        return replace(message, **{name: self._field(name, value) for name, value in fields.items()})  # type: ignore[type-var]

    def _field(self, name: str, value: Any) -> Any:
        """A field that is not named here has to be a number, so a new kind of request is refused until it is added."""
        if value is None or isinstance(value, bool | int | float):
            return value
        if name == "request":
            _require(isinstance(value, protocol.Request))
            return self._with_vetted_fields(value)
        choices: dict[str, Callable[[Any], object]] = {
            "job": self._job,
            "launch": self._launch,
            "preload": self._preload,
            "imports": self._own_imports,
        }
        if name in choices:
            return choices[name](value)
        checks: dict[str, Callable[[Any], object]] = {
            "source": lambda feature: _key(feature) in self._features,
            "state": lambda state: state in (*STATES, PLAIN),
            "states": lambda states: set(states) <= {*STATES, PLAIN},
            "functions": lambda functions: any(functions == side.watched for side in self._sides),
            "roots": lambda roots: all(isinstance(each, str) for each in roots),  # They only sort a profile's lines.
            **dict.fromkeys(("output", "expected", "actual", "folder"), self._in_scratch.fullmatch),
        }
        _require(checks[name](value))
        return value

    def _launch(self, launch: Launch) -> Launch:
        """The path of a patched torch comes first in PYTHONPATH, and what follows is each machine's own."""

        def choice(name: str, value: str) -> tuple[str, str]:
            return name, value.partition(":")[0] if name == "PYTHONPATH" else value

        variables = {choice(*each): each for own in self._launches for each in own.env}
        _require(launch.python in {side.launch.python for side in self._sides})
        _require(set(launch.libraries) <= {each for own in self._launches for each in own.libraries})
        env = tuple(variables[choice(*each)] for each in launch.env)
        return Launch(env, tuple(launch.libraries), launch.python, bare=bool(launch.bare))

    def _preload(self, preload: Preload) -> Preload:
        """A library that no worker here has imported is left out. A worker that needs it imports it itself."""
        _require(preload.own in self._own_code)
        return Preload(tuple(each for each in preload.libraries if each in self._libraries), preload.own)

    def _own_imports(self, given: Imports) -> Imports:
        patched = [
            (str(host.overlay / file), str(side.overlay / file))
            for host in self._sides
            for side in self._sides
            if host.overlay and side.overlay
            for file in side.bodies_changed
        ]
        _require(set(given.swapped) <= set(patched) and given.watched in (None, *self._own_code))
        flags = {"audited": bool(given.audited), "maps_libraries": bool(given.maps_libraries)}
        return replace(self._imports[_place(given)], swapped=given.swapped, watched=given.watched, **flags)  # type: ignore[arg-type]

    def _job(self, job: Job) -> Job:
        store, seat = job.rendezvous, self._seat
        _require(_key([job.workload, job.params, job.feature, job.device, job.world]) in self._jobs)
        _require(not job.prepared or _key(job.prepared[seat.rank]) in self._built)
        numbers = job.seed, job.threads, job.verifying, job.cold_l2
        _require(isinstance(store, JobStore) and all(isinstance(each, int) for each in numbers))
        place = seat.variables["MASTER_ADDR"], seat.number("MASTER_PORT"), str(getattr(store, "prefix", ""))
        own = JobStore(*place, seat.number("LOCAL_RANK"), seat.number("LOCAL_WORLD_SIZE"))
        return replace(job, rank=seat.rank, rendezvous=own, extra=None)


def _key(value: object) -> bytes:
    """Equality would not do, since it leaves out the arguments of a reference."""
    return Wire({}).encode(value)


def _place(imports: Imports) -> bytes:
    return _key([imports.first, imports.suite_dir, imports.twins, imports.env])


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
