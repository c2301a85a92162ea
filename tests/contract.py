"""Lists everything that users may rely on, one fact to a line. `python tests/contract.py` prints the list."""

import dataclasses
import importlib.metadata
import inspect
import json
from pathlib import Path

import click
import yaml

import torchtare
from torchtare.api import results
from torchtare.bisect import formats
from torchtare.bisect.model import Answer, Bisection, Finding, Reading, Signal
from torchtare.calibrate import report as calibration
from torchtare.calibrate.model import Advice, Calibration, Gate, Level
from torchtare.cli.main import commands
from torchtare.errors import EXIT_CODES
from torchtare.model.plan import Commit
from torchtare.model.results import Interval
from torchtare.pytest_plugin import hooks
from torchtare.pytest_plugin.fixture import Overhead
from torchtare.report import json_report
from torchtare.spec import builtin, catalogue, json_schema, schema
from torchtare.store import record

REPOSITORY = Path(__file__).resolve().parents[1]
RECORDS = REPOSITORY / "tests" / "data" / "format-1"


def python():
    yield from (f"torchtare.{name}" for name in torchtare.__all__ if hasattr(torchtare, name))
    for function in (torchtare.run, torchtare.gate):
        yield from _parameters(function.__name__, function)
    for kind in (torchtare.Result, torchtare.Row, results.Ratio, results.Cause, results.Horizon, results.PerEvent):
        yield from (f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind))
        yield from (f"{kind.__name__}.{name}" for name, each in vars(kind).items() if isinstance(each, property))
    for name, member in inspect.getmembers(torchtare.Feature):
        if not name.startswith("_"):
            yield f"Feature.{name}" + ("()" if callable(member) else f" = {member!r}")
            yield from _parameters(f"Feature.{name}", member) if callable(member) else ()
    yield from (f"UsageError.{name}" for name in vars(torchtare.UsageError("a problem")))


def pytest_plugin():
    points = importlib.metadata.entry_points(group="pytest11", name="torchtare")
    yield from (f"plugin {point.name}" for point in points)
    public = {name: member for name, member in vars(hooks).items() if not name.startswith("_")}
    yield from (f"fixture {name}" for name, member in public.items() if hasattr(member, "__wrapped__"))
    yield from _parameters("overhead", Overhead.__call__)


def command_line():
    for name, command in {"torchtare": commands, **commands.commands}.items():
        yield name
        context = click.Context(command, **commands.context_settings)
        for parameter in command.get_params(context):
            yield from (f"{name} {fact}" for fact in _flag(parameter))


def exit_codes():
    yield from (f"{name} = {code}" for name, code in EXIT_CODES.items())


def yaml_keys():
    for section in (schema.Config, schema.Suite, schema.Case, schema.Feature, schema.State, schema.Events, schema.Use):
        for name, field in section.model_fields.items():
            key = f"{section.__name__.lower()}.{field.alias or name}"
            yield key
            if not field.is_required():
                yield f"{key} = {field.get_default(call_default_factory=True)!r}"
    for kind in json_schema.KINDS:
        yield from _choices(json.loads(json_schema.text(kind)), kind)


def built_ins():
    yield f"entry points {catalogue.ENTRY_POINTS}"
    for name, feature in catalogue.BUILTIN.items():
        yield from (f"feature {name} has the state {state}" for state in feature.states)
        yield from (f"feature {name} takes {argument}" for argument in feature.arguments)
    for kind in ("suite", "config"):
        yield from (f"{kind} {name}" for name in builtin.files(kind))


def automation():
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text("utf-8"))
    yield from (f"action input {name} = {about.get('default')!r}" for name, about in action["inputs"].items())
    yield from (f"action output {name}" for name in action.get("outputs", ()))


def report_fields():
    """The stored runs between them fill every field of the report."""
    runs = [record.load(path) for path in sorted(RECORDS.glob("*run.json"))]
    shard = record.decode(json.loads((RECORDS / "shard.json").read_text("utf-8"))["shard"], RECORDS)
    for run in [*runs, shard, None]:
        report = json_report.document(run)
        yield f"version = {report['version']}"
        # The contents of these two fields are the user's own parameters and the stored format.
        yield from _fields(report, opaque=("rows[].params", "shard"))


def calibration_fields():
    gate = Gate("group", "right", 1.0, [1.1])
    found = Calibration([Level(0.1, 0.05, 1, [gate], [gate])], 60.0, 0.5, Advice(0.1, 0.05, 60.0), {}, None)
    report = calibration.document(found)
    yield f"version = {report['version']}"
    yield from _fields(report)


def bisection_fields():
    commits = [Commit(f"{number}" * 40, "subject", ()) for number in range(4)]
    causes = record.load(RECORDS / "ranks-run.json").rows[-1].causes
    readings = {Signal("row", "p99"): Reading(Interval(2, 1.9, 2.1), "slower", 0.03, causes=causes)}
    findings = [
        Finding(kind, index, index + 1, readings) for index, kind in enumerate(("culprit", "broken", "speed-up"))
    ]
    ends = Answer(readings, {"other row": "why"})
    found = Bisection(commits, ends, findings, {1: "why"}, 3, 1.0, 0.99, "time", [], ["note"], None)
    report = formats.as_document(found)
    yield f"version = {report['version']}"
    yield from _fields(report)


def audit_fields():
    """`tests/unit/test_screen.py` holds the audit's JSON to this file."""
    report = json.loads((RECORDS.parent / "golden" / "audit-1.json").read_text("utf-8"))
    yield f"version = {report['version']}"
    yield from _fields(report)


AREAS = [
    python,
    pytest_plugin,
    command_line,
    exit_codes,
    yaml_keys,
    built_ins,
    automation,
    report_fields,
    calibration_fields,
    bisection_fields,
    audit_fields,
]


def _parameters(owner, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        spelled = str(parameter.replace(annotation=parameter.empty))
        if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
            yield f"{owner}({spelled})"
        elif parameter.name != "self":
            yield f"{owner}({spelled}) at position {position}"


def _flag(parameter):
    is_option = isinstance(parameter, click.Option)
    for spelling in parameter.opts if is_option else ["ARGUMENT"]:
        yield spelling + (" is a switch" if is_option and parameter.is_flag else " takes a value")
        if parameter.multiple or parameter.nargs == -1:
            yield f"{spelling} repeats"
        if not parameter.required:
            yield f"{spelling} is optional"
        if isinstance(parameter.default, str | int | float) and parameter.default is not False:
            yield f"{spelling} = {parameter.default!r}"
        yield from (f"{spelling} accepts {choice}" for choice in getattr(parameter.type, "choices", ()))


def _choices(shape, key):
    """The words that a JSON Schema lists for each key. The built-in features have facts of their own."""
    if isinstance(shape, list):
        for each in shape:
            yield from _choices(each, key)
    elif isinstance(shape, dict):
        yield from (f"{key} accepts {word}" for word in shape.get("enum", ()) if word not in catalogue.BUILTIN)
        for name, each in shape.get("properties", {}).items():
            yield from _choices(each, name)
        yield from _choices([each for name, each in shape.items() if name != "properties"], key)


def _fields(value, path="", opaque=()):
    if path:
        yield path
    if isinstance(value, dict):
        for name, each in value.items() if path not in opaque else ():
            yield from _fields(each, f"{path}.{name}".lstrip("."), opaque)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _fields(each, f"{path}[]", opaque)
    elif value is not None:
        kind = {bool: "boolean", str: "string"}.get(type(value), "number")
        yield f"{path} is a {kind}"


def facts(area):
    return sorted({f"{area.__name__}: {fact}" for fact in area()})


if __name__ == "__main__":
    print("\n".join(fact for area in AREAS for fact in facts(area)))
