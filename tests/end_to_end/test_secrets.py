"""Secrets that a user gives a command, and everything that it prints and stores."""

import json
import os
import re
import subprocess

import pytest

TRAIN = """
    import os, sys
    if "--fail" in sys.argv:
        print(*sys.argv, *map(os.environ.get, ["STATE_TOKEN", "HEAD_PASSWORD", "OWN_API_KEY"]))
        sys.exit(1)
"""
SUITE = """
    features:
      tracked: {{active: {{env: {{STATE_TOKEN: state-{0}}}, argv: --api-key listed-{0}}}, events: false}}
    cases:
      - {{name: a, script: train.py, argv: "{1} --store pg://me:url-{0}@db/x", features: tracked, threshold: 300%}}
"""


def test_no_secret_is_printed_or_stored_and_the_printed_command_runs(project):
    project.write({"train.py": TRAIN, "suite.yaml": SUITE.format("hush", "--fail")}).commit()
    project.git("remote", "add", "origin", "https://me:remote-hush@git.example/shop.git")
    outputs = "--markdown", "results/out.md", "--html", "results/out.html", "--head-env", "HEAD_PASSWORD=head-hush"
    script = "--script", "train.py", "--", "--fail", "--hub-token", "argument-hush"
    env = {"OWN_API_KEY": "inherited-hush", "GITHUB_STEP_SUMMARY": str(project.root / "results/summary.md")}
    result = project.run("gate", "suite.yaml", "--all", *outputs, *script, env=env)
    assert (result.code, "--hub-token *** None *** ***" in result.out) == (3, True), result
    assert project.run("report").code == 0
    files = filter(os.path.isfile, (project.root / "results").rglob("*"))
    assert [each for each in files if b"hush" in each.read_bytes()] == []
    assert "hush" not in result.out + result.err + json.dumps(result.report)
    [command] = re.findall(r"(?m)^Reproduce: torchtare(.*)", result.out)
    given = os.environ | {"HUB_TOKEN": "a", "HEAD_PASSWORD": "b"}
    line = f"'{project.command}' {command.partition(' -k ')[0]} -k script/ --verbose"
    again = subprocess.run(line, shell=True, env=given, capture_output=True, text=True)
    assert "--hub-token a None b None" in again.stdout


@pytest.mark.slow
def test_runs_that_differ_only_in_their_secrets_are_one_series(project):
    versions = []
    for secret, arguments in (("hush", "--fail"), ("other", "--fail"), ("other", "--fail --larger")):
        project.write({"train.py": TRAIN, "suite.yaml": SUITE.format(secret, arguments)})
        project.run("run", "suite.yaml", "--results", len(versions))
        [stored] = project.root.glob(f"{len(versions)}/runs/*.json")
        versions.append(json.loads(stored.read_text())["rows"][0]["version"])
    assert versions[0] == versions[1] != versions[2]
