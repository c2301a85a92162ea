"""An editor accepts what torchtare accepts, and flags a slip."""

import json
import re

import jsonschema
import pytest
import yaml

from projects import REPOSITORY
from torchtare.spec import json_schema


def problems(kind, text):
    schema = json.loads(json_schema.text(kind))
    jsonschema.Draft7Validator.check_schema(schema)
    return [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(yaml.safe_load(text))]


@pytest.mark.parametrize("kind", json_schema.KINDS)
def test_the_built_in_files_and_the_starter_are_valid(kind):
    files = [*REPOSITORY.glob(f"{kind}s/*.yaml"), REPOSITORY / f"bench/torchtare/init/{kind}.yaml.template"]
    assert len(files) > 4
    assert {file.name: found for file in files if (found := problems(kind, file.read_text("utf-8")))} == {}


def test_the_suites_in_the_docs_are_valid():
    docs = "".join(file.read_text("utf-8") for file in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")])
    suites = [text for text in re.findall(r"(?s)```yaml\n(.*?)```", docs) if re.search("(?m)^(cases|features):", text)]
    whole = [text if "cases:" in text else text + "cases: [{name: a, workload: 'w.py:a'}]" for text in suites]
    assert len(whole) > 3
    assert [found for text in whole if (found := problems("suite", text))] == []


@pytest.mark.parametrize("slip", ["treshold: 3%", "threshold: 3", "devices: [gpu]", "timeout: 90", "ranks: 0"])
def test_a_slip_in_a_case_is_flagged(slip):
    assert len(problems("suite", f"cases: [{{name: a, workload: 'w.py:a', {slip}}}]")) == 1


@pytest.mark.parametrize("kind", json_schema.KINDS)
def test_the_schemas_in_the_repository_are_current(kind):
    """`torchtare schema KIND` prints them."""
    assert (REPOSITORY / "schemas" / f"{kind}.schema.json").read_text("utf-8") == json_schema.text(kind)
