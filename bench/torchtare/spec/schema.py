"""The keys of suites and configs. Each is declared once, with its reader, its default and what editors show for it."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    SkipValidation,
    WithJsonSchema,
)

from torchtare.model.jobs import BACKENDS, STATES
from torchtare.model.plan import CHECKS, START_METHODS, USUAL_CHECKS, Budget, Horizon
from torchtare.spec import catalogue, values
from torchtare.spec.document import Mapping

MEASURES = ("step", "first_step")
UNSURE = ("warn", "fail")


def _alternatives(value: object) -> list[Any]:
    if value == []:
        raise ValueError("an empty list gives no rows; add a value, or write [[]] to pass an empty list")
    return [values.parameter(item) for item in values.listed(value)]


def _mapping_or_false(value: object) -> Mapping | Literal[False]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, str) and value.lower() == "false":
        return False
    raise ValueError("expected lines of 'key: value' under it; {} changes nothing, and false says that there is none")


def _checked_later(shape: Any) -> GetPydanticSchema:
    """Editors check the value against `shape`, but pydantic leaves it as it was parsed, with its line numbers.

    The value is validated alone afterwards, so that one bad part does not hide what is wrong with the next.
    """
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(Annotated[shape, SkipValidation]))


def _one_of(words: tuple[str, ...]) -> GetPydanticSchema:
    reader = BeforeValidator(partial(values.choice, valid=words))
    return GetPydanticSchema(
        lambda _, handler: handler.generate_schema(Annotated[str, reader]), lambda _, __: {"enum": list(words)}
    )


def _like(pattern: str, *examples: str) -> dict[str, Any]:
    return {"type": "string", "pattern": pattern, "examples": list(examples)}


def _suggesting(words: Iterable[str]) -> WithJsonSchema:
    """Editors offer these words, and accept any other text too."""
    return WithJsonSchema({"anyOf": [{"enum": list(words)}, _TEXT]})


class _Listed:
    """Marks a list for which a single value may be written."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        return handler(Annotated[source, BeforeValidator(values.listed)])

    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: Any) -> Any:
        array = handler(schema)
        return {"anyOf": [array["items"], array]}


# These JSON Schemas describe a value as it is typed, before its reader has turned it into a number or a name.
_TEXT = {"type": ["string", "number", "boolean"]}
_PERCENT = _like(r"^[-+0-9.eE]+ *%$", "3%")
_TIME = _like(r"^[+0-9.][-+0-9.eE]* *[a-zA-Zµμ]+$", "90s", "2min")
_SIZE = _like(r"^[+0-9.][-+0-9.eE]* *[a-zA-Z]+$", "500MB", "2GiB")
_COUNT = {"anyOf": [{"type": "integer", "minimum": 1}, _like("^[1-9][0-9_]*$")]}
_BUDGETS = {
    "type": "object",
    "properties": {state: {"anyOf": [_PERCENT, _TIME]} for state in STATES[1:]},
    "additionalProperties": False,
}

_Text = Annotated[str, BeforeValidator(values.text), WithJsonSchema(_TEXT)]
_Name = Annotated[str, BeforeValidator(values.name), WithJsonSchema(_TEXT)]
_Dotted = Annotated[str, BeforeValidator(values.dotted), WithJsonSchema(_TEXT)]
_Target = Annotated[_Text, WithJsonSchema(_like(":", "workloads.py:name", "package.module:name"))]
_Count = Annotated[int, BeforeValidator(values.count), WithJsonSchema(_COUNT)]
_Ranks = Annotated[
    int | Literal["all"],
    BeforeValidator(values.ranks),
    WithJsonSchema({"anyOf": [*_COUNT["anyOf"], {"enum": ["all"]}]}),
]
_Duration = Annotated[float, BeforeValidator(values.duration), WithJsonSchema(_TIME)]
_Size = Annotated[float, BeforeValidator(values.size), WithJsonSchema(_SIZE)]
_Horizon = Annotated[
    Horizon, PlainValidator(values.horizon), WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 0}, _TIME]})
]
_Threshold = Annotated[float, BeforeValidator(values.threshold), WithJsonSchema(_PERCENT)]
_Confidence = Annotated[float, BeforeValidator(values.confidence), WithJsonSchema(_PERCENT | {"examples": ["99%"]})]
_Boolean = Annotated[bool, BeforeValidator(values.boolean)]
_Value = Annotated[Any, BeforeValidator(values.parameter)]
_Variable = Annotated[str, BeforeValidator(values.variable_name)]
_Setting = Annotated[str, BeforeValidator(values.setting), WithJsonSchema(_TEXT)]
_Arguments = Annotated[
    tuple[str, ...],
    PlainValidator(values.arguments),
    WithJsonSchema({"anyOf": [_TEXT, {"type": "array", "items": _TEXT}]}),
]
_Function = Annotated[str, BeforeValidator(values.function), WithJsonSchema(_TEXT)]
_Level = Annotated[int, BeforeValidator(values.level), _suggesting(map(str.upper, values.LEVELS))]
_Budgets = Annotated[dict[_Name, Annotated[Budget, PlainValidator(values.budget)]], WithJsonSchema(_BUDGETS)]
_Devices = Annotated[list[Annotated[str, _one_of(values.DEVICES)]], _Listed]
_Checks = Annotated[list[Annotated[str, _one_of(CHECKS)]], _Listed]
_FEATURE = {"anyOf": [{"enum": list(catalogue.BUILTIN)}, _TEXT]}
_Features = Annotated[
    str,
    BeforeValidator(values.features),
    WithJsonSchema({"anyOf": [*_FEATURE["anyOf"], {"type": "array", "items": _FEATURE, "minItems": 1}]}),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class State(Section):
    env: dict[_Variable, _Setting] = Field(
        default={}, description="Environment variables, set before torch is imported"
    )
    set: dict[_Dotted, _Value] = Field(default={}, description="A value for each dotted name")
    log: dict[_Name, _Level] = Field(default={}, description="A level for each logger")
    manager: _Target | None = Field(default=None, alias="with", description="A callable that gives a context manager")
    args: dict[_Name, _Value] = Field(default={}, description="The keywords of 'with'")
    drop_labels: Annotated[list[_Name], _Listed] = Field(
        default=[], description="Globs of record_function labels to take out"
    )
    argv: _Arguments = Field(default=(), description="Arguments that are added to a program's")


class Events(Section):
    log: _Name | None = Field(default=None, description="Count this logger's records")
    label: _Name | None = Field(default=None, description="Count the profiler events that match this glob")
    calls: _Dotted | None = Field(default=None, description="Count the calls of this dotted name")


_Site = Annotated[str, BeforeValidator(values.site), WithJsonSchema(_like(r"\.py:.", "train.py:main:print"))]
_Sites = Annotated[list[_Site], _Listed]


class TakeOut(Section):
    calls: _Sites = Field(default=[], description="Calls to delete with their arguments, as file:function:callee")
    calls_after_arguments: _Sites = Field(default=[], description="Calls whose arguments are still worked out")
    keywords: dict[_Site, dict[_Name, _Value]] = Field(default={}, description="Keywords that switch a call off")
    functions: _Sites = Field(default=[], description="Functions to empty, as file:function")
    results: dict[_Site, Annotated[bool | int, BeforeValidator(values.parameter)]] = Field(
        default={}, description="What an emptied function gives: true, false, or a tuple of so many items"
    )
    methods: Annotated[list[_Text], _Listed] = Field(default=[], description="Methods to silence, as module.Class.glob")
    except_in: Annotated[list[_Name], _Listed] = Field(
        default=[], description="Functions whose calls of those methods are left alone"
    )
    lasting: _Boolean = Field(default=False, description="Whether one call acts in all later steps, as a hook does")


_StateOrFalse = Annotated[Any, _checked_later(State | Literal[False]), BeforeValidator(_mapping_or_false)]
_EventsOrFalse = Annotated[Any, _checked_later(Events | Literal[False]), BeforeValidator(_mapping_or_false)]


class Feature(Section):
    absent: _StateOrFalse = Field(default=None, description="Taken out, as if it had never been written")
    idle: _StateOrFalse = Field(
        default=None, description="In the code, with nobody listening. By default, the code as it stands"
    )
    active: _StateOrFalse = Field(default=None, description="Recording")
    events: _EventsOrFalse = Field(
        default=None, description="What proves that it fired; false leaves its rows unverified"
    )
    take_out: Annotated[Any, _checked_later(TakeOut), BeforeValidator(_mapping_or_false)] = Field(
        default=None, description="In place of the states, a piece of the program as 'torchtare audit' writes it"
    )


class Use(Section):
    use: Annotated[_Text, _suggesting(catalogue.BUILTIN)] = Field(description="The feature to configure")
    args: dict[_Name, _Value] = Field(default={}, description="The keywords to make it with")


class Limits(Section):
    step: _Duration | None = Field(default=None, description="The mean time of a step")
    p99: _Duration | None = Field(default=None, description="The 99th percentile of a step's time")
    peak_memory: _Size | None = Field(
        default=None, description="The most memory of the process, and apart from that of its GPU"
    )
    start_up: _Duration | None = Field(default=None, description="The time to the end of the first step")


class Case(Section):
    model_config = ConfigDict(
        json_schema_extra={"oneOf": [{"required": [key]} for key in ("workload", "command", "script", "pytest", "asv")]}
    )

    name: _Name = Field(description="Part of each row's id")
    workload: _Target | None = Field(default=None, description="A function that sets something up and returns one step")
    command: _Arguments | None = Field(
        default=None, description="In place of a workload, a program that owns its loop, as you start it"
    )
    script: _Text | None = Field(
        default=None, description="The command 'python FILE', with a file from the suite's folder"
    )
    pytest: _Text | None = Field(
        default=None, description="In place of a workload, pytest-benchmark tests: a file, a folder or a node id"
    )
    asv: _Text | None = Field(default=None, description="In place of a workload, the asv.conf.json of asv benchmarks")
    argv: _Arguments = Field(default=(), description="More arguments for the program, or for pytest")
    step: _Function | None = Field(
        default=None, description="The function whose calls are a program's steps. Default: an iteration of its loop"
    )
    params: dict[_Name, Annotated[list[Any], BeforeValidator(_alternatives), WithJsonSchema({})]] = Field(
        default={}, description="The workload's keywords. Lists multiply out"
    )
    features: Annotated[list[_Features], _Listed] = Field(
        default=[], description="Built-in features, or the suite's own. A list inside it is those features at once"
    )
    devices: _Devices | None = Field(default=None, description="Default: the config's")
    ranks: _Ranks | None = Field(default=None, description="The size of the process group, or all of a torchrun job")
    backend: Annotated[str, _one_of(BACKENDS)] | None = Field(
        default=None, description="The process group's backend. Default: gloo on a CPU, nccl on a GPU"
    )
    threshold: _Threshold | None = Field(
        default=None, description="The change that fails a gate. Default: the config's"
    )
    budget: _Budgets = Field(
        default={}, description="The most that a state may add to the baseline, as a percentage or a time for each step"
    )
    limits: Annotated[Any, _checked_later(Limits)] = Field(
        default=None, description="The most that these may be, in every state"
    )
    fail_on: _Checks | None = Field(
        default=None, description="What a gate fails on besides time. Default: the config's"
    )
    threads: _Count | None = Field(
        default=None, description="torch's threads. Default: the config's, or a program's own"
    )
    period: _Count = Field(default=1, description="For a cost that comes once in so many steps")
    slice: _Duration | None = Field(
        default=None, description="The shortest uninterrupted run, for code that is driven by the clock"
    )
    cores: _Count | None = Field(
        default=None, description="The cores for a worker and its children. Default: its threads, or all for a program"
    )
    timeout: _Duration = Field(default=120.0, description="The limit for set-up or any one step. Default: 2min")
    horizon: _Horizon | None = Field(
        default=None, description="The steps, or the time, that each state runs in one go. Default: the config's"
    )
    cold_l2: _Boolean = Field(
        default=False, description="Whether a GPU's L2 cache is flushed before each step, off the clock. Default: false"
    )
    writable: Annotated[list[_Text], _Listed] | None = Field(
        default=None, description="Folders besides the user's caches whose writes are real. Any other write is private"
    )
    network: _Boolean | None = Field(
        default=None, description="Whether it may connect beyond this machine. Default: false for a program"
    )
    check_output: _Boolean = Field(
        default=True, description="Whether the step's output must be equal across states. Default: true"
    )
    measure: Annotated[str, _one_of(MEASURES)] = Field(
        default="step", description="first_step times the first call in fresh processes: compile time"
    )


class Suite(Section):
    name: _Name | None = Field(default=None, description="Default: the file's stem")
    features: dict[_Name, Annotated[Any, _checked_later(_Target | Feature | Use)]] = Field(
        default={}, description="The suite's own: classes, or declared here"
    )
    cases: list[Annotated[Any, _checked_later(Case)]] = Field(
        description="What to measure", json_schema_extra={"minItems": 1}
    )


class Config(Section):
    suites: Annotated[list[_Text], _Listed] = Field(
        default=[], description="Files or globs, relative to this file, or built-in names"
    )
    devices: _Devices = Field(
        default=["cpu"], description="A missing device is a visible skip. Default: cpu, or a program's own"
    )
    require: Annotated[list[Annotated[_Name, _suggesting([*values.DEVICES, *catalogue.BUILTIN])]], _Listed] = Field(
        default=[], description="Devices and features that must run"
    )
    threshold: _Threshold = Field(default=0.03, description="The change that fails a gate. Default: 3%")
    confidence: _Confidence = Field(default=0.99, description="The confidence of the intervals. Default: 99%")
    time: _Duration = Field(default=600.0, description="The most to spend measuring. Default: 10min")
    horizon: _Horizon | None = Field(
        default=None,
        description="The steps, or the time, that each state runs in one go; 0 is none. Default: 3s and 128 steps",
    )
    unsure: Annotated[str, _one_of(UNSURE)] = Field(
        default="warn",
        description="warn passes any undecided row, and fail none. Default: it passes unless it may be far slower",
    )
    fail_on: _Checks = Field(default=[*USUAL_CHECKS], description="What a gate fails on besides time. Default: memory")
    threads: _Count = Field(default=1, description="torch's threads. Default: 1, or a program's own")
    lanes: _Count | None = Field(default=None, description="The most cores to use at once. Default: all that are free")
    share_imports: _Boolean = Field(
        default=True, description="Whether installed libraries are imported once for all workers. Default: true"
    )
    start_method: Annotated[str, _one_of(START_METHODS)] | None = Field(
        default=None, description="How workers start. Default: fork on Linux, and spawn elsewhere"
    )
    machine: _Name | None = Field(default=None, description="asv's name for this machine. Default: from the hardware")
    source: Annotated[list[_Text], _Listed] = Field(
        default=["src"], description="Folders of a side that go on its import path. Default: src"
    )
    build: _Text | None = Field(default=None, description="A shell command, run once in each side's directory")
    build_timeout: _Duration = Field(default=4 * 3600.0, description="The limit for each side's build. Default: 4h")
    results: _Text | None = Field(default=None, description="Where runs are stored, relative to this file")
