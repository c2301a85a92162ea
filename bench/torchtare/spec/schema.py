"""The keys of suites and configs."""

from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator

from torchtare.model.plan import Budget
from torchtare.spec import values


def _alternatives(value: object) -> list[Any]:
    if value == []:
        raise ValueError("an empty list gives no rows; add a value, or write [[]] to pass an empty list")
    return [values.parameter(item) for item in values.listed(value)]


def _feature_class(value: object) -> str:
    if isinstance(value, dict):
        raise ValueError("features declared in YAML are not built yet; name a class, as in features.py:Spans")
    return values.text(value)


def _backend(value: object) -> str:
    backend = values.choice(value, ("gloo", "nccl", "fake"))
    if backend != "fake":
        raise ValueError(f"'{backend}' is not built yet; use 'backend: fake'")
    return backend


_Listed = BeforeValidator(values.listed)
_Text = Annotated[str, BeforeValidator(values.text)]
_Name = Annotated[str, BeforeValidator(values.name)]
_Count = Annotated[int, BeforeValidator(values.count)]
_Duration = Annotated[float, BeforeValidator(values.duration)]
_Threshold = Annotated[float, BeforeValidator(values.threshold)]
_Devices = Annotated[list[Annotated[str, BeforeValidator(values.device)]], _Listed]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    not_built: ClassVar[tuple[str, ...]] = ()


class Case(Section):
    not_built = ("measure",)

    name: _Name
    workload: _Text
    params: dict[_Name, Annotated[list[Any], BeforeValidator(_alternatives)]] = {}
    features: Annotated[list[_Name], _Listed] = []
    devices: _Devices | None = None
    ranks: _Count | None = None
    backend: Annotated[str, BeforeValidator(_backend)] | None = None
    threshold: _Threshold | None = None
    budget: dict[_Name, Annotated[Budget, PlainValidator(values.budget)]] = {}
    period: _Count = 1
    slice: _Duration | None = None
    cores: _Count | None = None
    timeout: _Duration = 120.0
    check_output: Annotated[bool, BeforeValidator(values.boolean)] = True


class Suite(Section):
    name: _Name | None = None
    features: dict[_Name, Annotated[str, BeforeValidator(_feature_class)]] = {}
    cases: list[Any]
    """Each is validated alone, so that one bad case does not hide what is wrong with the next."""


class Config(Section):
    suites: Annotated[list[_Text], _Listed] = []
    devices: _Devices = ["cpu"]
    require: Annotated[list[_Name], _Listed] = []
    threshold: _Threshold = 0.03
    confidence: Annotated[float, BeforeValidator(values.confidence)] = 0.99
    time: _Duration = 600.0
    unsure: Annotated[str, BeforeValidator(partial(values.choice, valid=("warn", "fail")))] = "warn"
    threads: _Count = 1
    lanes: _Count = 2
    machine: _Name | None = None
    source: Annotated[list[_Text], _Listed] = ["src"]
    build: _Text | None = None
    results: _Text | None = None
