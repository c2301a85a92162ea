"""Checks a suite against the code that it names, and expands its cases into groups."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchtare.errors import UsageError, suggest
from torchtare.model.jobs import FAKE, PLAIN, CallableSignature, World, arguments_of
from torchtare.model.paths import real_folder
from torchtare.model.plan import DEFAULT_HORIZON, PROGRAMS_HORIZON, Group, GroupName, Horizon, spell
from torchtare.model.workloads import Command
from torchtare.spec import document, existing, signatures
from torchtare.spec.existing import Entry
from torchtare.spec.features import Features, Named, Own
from torchtare.spec.problems import OnTheCommandLine, Place
from torchtare.spec.schema import Case, Config, Limits, Suite

MAX_ROWS = 10_000
MAX_REAL_RANKS = 16
_HARNESS_ARGUMENTS = ("device", "feature", "state")


@dataclass(frozen=True)
class Overrides:
    """The flags that override a case's own settings."""

    devices: tuple[str, ...] = ()
    threshold: float | None = None
    horizon: Horizon | None = None
    features: tuple[str, ...] = ()
    """Features to add to every case."""
    job_size: int = 1
    """What `ranks: all` stands for."""
    writable: tuple[str, ...] = ()
    network: bool = False
    cores: int | None = None
    threads: int | None = None
    timeout: float | None = None


class SuiteReader:
    """Reads suites one after another into `groups`, and what is wrong with them into `problems`."""

    def __init__(
        self,
        config: Config,
        flags: Overrides,
        importer: signatures.Importer,
        collector: existing.Collector,
        problems: list[str],
        *,
        is_the_bases: bool = False,
    ):
        self._collector = collector
        self._is_the_bases = is_the_bases
        self.groups: list[Group] = []
        self._config = config
        self._flags = flags
        self._signatures = signatures.Signatures(importer)
        self.features = Features(self._signatures)
        self._problems = problems
        self._defined_at: dict[str, str] = {}
        self._rows = 0

    def read(self, path: Path) -> None:
        try:
            place = Place(path, document.read(path), self._problems)
        except UsageError as error:
            self._problems.extend(error.problems)
            return
        suite = place.validate(Suite)
        if suite is None:
            return
        if not suite.cases:
            place.complain("the suite has no cases; add one under 'cases:'", "cases")
        features = self.features.define(place, suite.features)
        for node in suite.cases:
            self._case(place.inside(node), suite.name or path.stem, features)

    def read_flags(self, flags: existing.Flags) -> None:
        for kind, case in flags.cases():
            place = OnTheCommandLine(Path("command line"), document.Mapping(), self._problems, f"--{kind}")
            self._add(place, kind, case, kind, {})

    def _case(self, place: Place, suite: str, own: Own) -> None:
        case = place.validate(Case)
        if case is None:
            return
        key = f"{suite}/{case.name}"
        if key in self._defined_at:
            place.complain(f"the case '{key}' is already defined at {self._defined_at[key]}; rename one", "name")
        self._defined_at.setdefault(key, place.at("name"))
        _check_settings(place, case)
        self._add(place, suite, case, existing.kind_of(place, case), own)

    def _add(self, place: Place, suite: str, case: Case, kind: str | None, own: Own) -> None:
        before = len(self._problems)
        features = list(self._features_of(place, case, own))
        if len(self._problems) == before and len(features) >= max(1, len(case.features)):
            _check_budgets(place, case, features)
        case = self._with_the_flags(case.model_copy(update={"limits": _limits(place, case)}), kind)
        if kind is None:
            return
        if kind not in existing.PROGRAMS:
            _check_for_arguments(place, features)
        try:
            entries = self._entries(place, case, kind)
        except ValueError as error:
            place.complain(str(error), kind)
            return
        for entry in entries:
            self._expand(place, suite, case, features, entry)

    def _with_the_flags(self, case: Case, kind: str | None) -> Case:
        """A program has as many threads as it has cores, as it would on such a machine, unless the user sets them."""
        given = {key: value for key in ("cores", "threads", "timeout") if (value := getattr(self._flags, key))}
        case = case.model_copy(update=given)
        if kind in existing.PROGRAMS and not case.threads:
            is_set = "threads" in self._config.model_fields_set
            return case.model_copy(update={"threads": self._config.threads if is_set else case.cores})
        if (case.cores or math.inf) < (case.threads or 1) and given.keys() & {"cores", "threads"}:
            raise UsageError(f"{case.threads} threads would queue for {case.cores} of the cores; raise --cores")
        return case

    def _entries(self, place: Place, case: Case, kind: str) -> list[Entry]:
        if not case.workload:
            return existing.entries(case, kind, place.path, self._collector, may_be_empty=self._is_the_bases)
        workload = signatures.reference(case.workload, place.path)
        signature = self._signatures.of(workload, place.path)
        if not isinstance(signature, CallableSignature):
            raise ValueError(f"'{workload.name}' is a feature; name a function that returns the step")
        _check_parameters(place, case, workload.name, signature)
        return [Entry(case.name, workload, case.params, (workload.name, signature.code))]

    def _features_of(self, place: Place, case: Case, own: Own) -> Iterator[Named]:
        added = [name for name in dict.fromkeys(self._flags.features) if name not in case.features]
        if not (case.features or added):
            yield Named(None, None, (PLAIN,))
        flag = OnTheCommandLine(place.path, place.node, self._problems, "--feature")
        for index, name in enumerate([*case.features, *added]):
            try:
                yield from filter(None, [self.features.find(name, own, place)])
            except ValueError as error:
                if name not in added:
                    place.complain(str(error), "features", index)
                elif f"--feature: {error}" not in self._problems:
                    flag.complain(str(error))

    def _expand(self, place: Place, suite: str, case: Case, features: list[Named], entry: Entry) -> None:
        devices = list(dict.fromkeys(self._flags.devices or case.devices or self._config.devices))
        states = sum(len(feature.states) for feature in features)
        self._rows += math.prod(map(len, entry.params.values())) * len(devices) * states
        if self._rows > MAX_ROWS:
            place.complain(f"with this case the run is over the limit of {MAX_ROWS:,} rows; split it up")
            raise UsageError(*self._problems)
        if self._problems:
            return
        first_step = case.measure == "first_step"
        is_a_program = isinstance(entry.workload, Command)
        usual = PROGRAMS_HORIZON if is_a_program else DEFAULT_HORIZON
        has_a_device = bool(self._flags.devices or case.devices or "devices" in self._config.model_fields_set)
        horizon = self._flags.horizon or case.horizon or self._config.horizon or usual
        for feature, device, *values in itertools.product(features, devices, *entry.params.values()):
            params = dict(zip(entry.params, values, strict=True))
            world, cold_l2 = _world(case, device, self._flags.job_size), case.cold_l2 and device == "cuda"
            definition = (*entry.definition, world and world.size, case.period, case.slice, case.cores)
            # Unset options stay out of the hash, so that stored histories keep their versions.
            backend = world and world.is_real and world.backend
            options = [case.threads and f"{case.threads} threads", cold_l2 and "cold", case.ranks == "all" and "job"]
            further = filter(None, [feature.definition, first_step, backend, *options])
            version = hashlib.sha256(repr((*definition, *further)).encode()).hexdigest()
            self.groups.append(
                Group(
                    name=GroupName(suite, entry.name, params, feature.name, device),
                    suite_file=place.path.resolve(),
                    workload=entry.workload,
                    feature=feature.source,
                    states=feature.states,
                    selected=feature.states,
                    threshold=self._flags.threshold or case.threshold or self._config.threshold,
                    timeout=case.timeout if "timeout" in case.model_fields_set else max(case.timeout, entry.timeout),
                    world=world,
                    check_output=case.check_output,
                    version=version,
                    budgets={state: limit for state, limit in case.budget.items() if state in feature.states[1:]},
                    period=case.period,
                    slice=case.slice,
                    cores=case.cores,
                    first_step=first_step,
                    fail_on=tuple(self._config.fail_on if case.fail_on is None else case.fail_on),
                    limits=case.limits,
                    threads=case.threads,
                    cold_l2=cold_l2,
                    horizon=horizon if horizon.steps and not first_step else None,
                    writable=self._writable(case, place.path.parent),
                    waits_for_progress=is_a_program and "timeout" not in case.model_fields_set,
                    picks_its_device=is_a_program and not has_a_device,
                    network=self._flags.network or (not is_a_program if case.network is None else case.network),
                    tolerates_doubt="unsure" in self._config.model_fields_set and self._config.unsure == "warn",
                )
            )

    def _writable(self, case: Case, folder: Path) -> tuple[str, ...] | None:
        """A benchmark is made to be run over and over, so its writes are real unless its case names folders."""
        if case.writable is None and not (case.script or case.command):
            return None
        own = (real_folder(each, folder) for each in case.writable or ())
        return (*own, *map(real_folder, self._flags.writable))


def _world(case: Case, device: str, job_size: int) -> World | None:
    usual = "nccl" if device == "cuda" else "gloo"
    if case.ranks == "all":
        return World(case.backend or usual, job_size, spans_the_job=job_size > 1)
    return World(case.backend or usual, case.ranks or 1) if case.ranks or case.backend else None


def _limits(place: Place, case: Case) -> dict[str, float]:
    if case.limits is None:
        return {}
    if not isinstance(case.limits, document.Mapping):
        place.complain(
            "limits: expected lines of 'key: value' under it, as in {p99: 5ms, peak_memory: 500MB}", "limits"
        )
        return {}
    limits = (place.inside(case.limits).validate(Limits) or Limits()).model_dump(exclude_none=True)
    for key in limits.keys() & {"p99", "step"} if case.measure == "first_step" else ():
        place.complain(f"'{key}' is about later steps, and only the first is measured; limit 'start_up'", "limits", key)
    return limits


def _check_ranks(place: Place, case: Case) -> None:
    if case.ranks == "all":
        if case.backend == FAKE or not case.workload:
            place.complain("'all' needs a 'workload' and a real backend; write a number", "ranks")
        for key in ("writable", "network"):
            if getattr(case, key) not in (None, True):
                place.complain(f"ranks that span a job have no sandbox; remove '{key}'", key)
    elif (case.ranks or 1) > MAX_REAL_RANKS and case.backend != FAKE:
        fix = "write 'all' and use torchrun, or write 'backend: fake', and one process will stand for one of them"
        place.complain(
            f"these ranks would all run on this machine, and their limit is {MAX_REAL_RANKS}; {fix}", "ranks"
        )
    if case.backend == "nccl" and case.devices == ["cpu"]:
        place.complain("NCCL runs only on GPUs; write 'backend: gloo' or 'devices: cuda'", "backend")


def _check_settings(place: Place, case: Case) -> None:
    _check_ranks(place, case)
    if case.cold_l2 and (case.devices == ["cpu"] or case.measure == "first_step"):
        place.complain("only the later steps on a GPU have an L2 cache to flush; remove it", "cold_l2")
    for key in ("period", "slice"):
        if case.measure == "first_step" and key in case.model_fields_set:
            place.complain(f"'{key}' is about later steps, and only the first is measured; remove it", key)
    if (case.cores or math.inf) < (case.threads or 1):
        place.complain(f"{case.threads} threads would queue for {case.cores} of the cores; raise 'cores'", "threads")
    if case.devices == []:
        place.complain("an empty list gives no rows; name a device or remove the key", "devices")
    lists: dict[tuple[str, ...], list[Any]] = {("params", key): items for key, items in case.params.items()}
    lists["features",] = case.features
    for steps, items in lists.items():
        seen: set[str] = set()
        for index, spelled in enumerate(map(spell, items)):
            if spelled in seen:
                place.complain(f"'{spelled}' is listed twice; keep one", *steps, index)
            seen.add(spelled)


def _check_for_arguments(place: Place, features: list[Named]) -> None:
    for feature in features:
        if arguments_of(feature.source):
            place.complain(
                f"the states of '{feature.name}' have 'argv', which only a 'command' or a 'script' takes", "features"
            )


def _check_budgets(place: Place, case: Case, features: list[Named]) -> None:
    with_overhead = {state for feature in features for state in feature.states[1:]}
    for state in case.budget:
        if state not in with_overhead:
            fix = suggest(state, with_overhead)
            place.complain(f"this case has no overhead in a state '{state}' to set a budget on; {fix}", "budget", state)


def _check_parameters(place: Place, case: Case, function: str, signature: CallableSignature) -> None:
    settable = [name for name in signature.parameters if name not in _HARNESS_ARGUMENTS]
    unknown = [key for key in case.params if key not in settable and not signature.takes_any]
    for key in case.params:
        if key in _HARNESS_ARGUMENTS:
            place.complain(f"torchtare passes '{key}' itself; rename the parameter", "params", key)
        elif key in unknown:
            place.complain(f"{function}() has no parameter '{key}'; {suggest(key, settable)}", "params", key)
    if unknown or (place.has("params") and "params" not in case.model_fields_set):
        return
    for name in signature.required:
        if name in settable and name not in case.params:
            place.complain(f"{function}() needs '{name}'; give it under 'params:'", "workload")
