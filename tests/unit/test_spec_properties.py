"""Seeded property tests of the YAML readers."""

import contextlib
import functools
import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from projects import REPOSITORY
from torchtare.errors import UsageError
from torchtare.spec import builtin, values
from torchtare.spec.loading import Request, Spec

pytestmark = pytest.mark.thorough

in_a_project = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
for_each_file = settings(in_a_project, max_examples=20)
SHIPPED = [*builtin.files("suite").values(), *builtin.files("config").values()]
STYLES = st.fixed_dictionaries(
    {
        "default_flow_style": st.booleans(),
        "indent": st.integers(2, 8),
        "width": st.integers(20, 200),
        "explicit_start": st.booleans(),
        "explicit_end": st.booleans(),
        "line_break": st.sampled_from(["\n", "\r\n"]),
        "allow_unicode": st.booleans(),
        "sort_keys": st.booleans(),
    }
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


def cannot_import(reference, suite_file):
    raise ValueError("no such module")


def meaning(path):
    is_config = path.parent.name == "configs"
    spec = Spec(Request(config=str(path)) if is_config else Request(suites=(str(path),)))
    return spec.settings, {group.name.id: group for group in spec.select(cannot_import, cannot_import).groups}


@pytest.fixture
def copies(project):
    for folder in ("suites", "configs"):
        project.write({f"{folder}/{file.name}": file.read_text() for file in (REPOSITORY / folder).glob("*.*")})

    untouched = functools.cache(meaning)

    @contextlib.contextmanager
    def rewritten(original, content):
        copy = project.root / original.parent.name / original.name
        before = untouched(copy)
        copy.write_bytes(content)
        try:
            yield copy, before
        finally:
            copy.write_bytes(original.read_bytes())

    return rewritten


@pytest.mark.parametrize("original", SHIPPED, ids=lambda path: path.name)
@for_each_file
@given(style=STYLES, encoding=ENCODINGS)
def test_a_shipped_file_means_the_same_in_any_style(copies, original, style, encoding):
    respelled = yaml.safe_dump(yaml.safe_load(original.read_text()), **style).encode(encoding)
    with copies(original, respelled) as (copy, before):
        assert meaning(copy) == before


@pytest.mark.parametrize("original", SHIPPED, ids=lambda path: path.name)
@for_each_file
@given(start=st.floats(0, 1), cut=st.integers(0, 30), typed=st.text(":-[]{}&*!|>'\"%#,~ \t\n\\/.0a\x00é", max_size=5))
def test_a_slip_is_read_or_refused_with_its_file_and_never_crashes(copies, original, start, cut, typed):
    text = original.read_text()
    at = int(start * len(text))
    with copies(original, (text[:at] + typed + text[at + cut :]).encode()) as (copy, _):
        try:
            found = list(meaning(copy)[1])
        except UsageError as error:
            found = [problem for problem in error.problems if problem.startswith(f"{copy}:")]
        assert found


PARAMETERS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    max_leaves=6,
)


@in_a_project
@given(value=PARAMETERS)
def test_any_json_value_reaches_the_workload_unchanged(project, value):
    suite = {"cases": [{"name": "a", "workload": "w.py:work", "params": {"x": [value]}}]}
    project.write({"w.py": "def work(device, x): ..."})
    text = json.dumps(suite, ensure_ascii=False)
    escaped = "".join(char if char.isascii() and char != "\x7f" else f"\\U{ord(char):08x}" for char in text)
    (project.root / "s.yaml").write_text(escaped)
    [group] = meaning(project.root / "s.yaml")[1].values()
    assert json.dumps(group.name.params["x"]) == json.dumps(value)


@given(st.decimals("0.01", 999, places=2), st.sampled_from(["", " ", "  "]))
def test_a_quantity_needs_its_unit_and_scales_with_it(number, gap):
    assert values.threshold(f"{number}{gap}%") == pytest.approx(float(number) / 100)
    assert values.duration(f"{number}{gap}min") == pytest.approx(values.duration(f"{number * 60_000}{gap}ms"))
    for read in (values.threshold, values.duration, values.budget):
        with pytest.raises(ValueError, match="as in"):
            read(str(number))
