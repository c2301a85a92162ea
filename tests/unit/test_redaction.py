"""What counts as a secret, and what is left in its place."""

import os
import subprocess

import pytest

import builders
from torchtare import redaction
from torchtare.history import addresses
from torchtare.store import record

VALUE = "Qx7rT2mZ9pL4vB8n"
HUB = "hf_" + "aB3d" * 8


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())
    monkeypatch.setattr(redaction, "_variables", {})


@pytest.mark.parametrize(
    ("words", "left"),
    [
        (["--hub-token", "swordfish", "--epochs", "3"], "--hub-token *** --epochs 3"),
        (["--db-password=two words&more"], "--db-password=***"),
        (["--arg=--apiKey", f"--arg={VALUE}"], "--arg=--apiKey --arg=***"),
        ([f"+logger.comet.key={VALUE}"], "+logger.comet.key=***"),
        ([f"--set=tracker.token={VALUE}"], "--set=tracker.token=***"),
        (["--head-env", "AWS_SECRET_ACCESS_KEY=a/b+cdefg"], "--head-env AWS_SECRET_ACCESS_KEY=***"),
        (["--login", HUB], "--login ***"),
        (["postgres://me:p@ss@db.example/x"], "postgres://me:***@db.example/x"),
        ([f"https://{VALUE}@git.example/x"], "https://***@git.example/x"),
        ([f"https://data.example/x?a=1&sig={VALUE}&b=2"], "https://data.example/x?a=1&sig=***&b=2"),
        (['{"api_key": "letters", "n": 1}'], '{"api_key": "***", "n": 1}'),
        (["--header", f"Authorization: Bearer {VALUE}"], "--header Authorization: Bearer ***"),
    ],
)
def test_a_secret_among_the_arguments_is_hidden(words, left):
    assert " ".join(redaction.hidden_arguments(words)) == left


@pytest.mark.parametrize(
    "line",
    [
        "--max-tokens 100000000 --tokenizer openai-community/gpt2 --pad-token <|endoftext|> --eos_token end_of_text",
        "--use-auth-token True --hub-token --epochs 3 --token 50256 --text-key input_ids_2 --sort_key=length",
        "--revision 3a03298d3a03298d3a03298d3a03298d3a03298d --credentials ~/keys.json --url ssh://git@host:22/x",
    ],
)
def test_ordinary_arguments_stay_as_they_are(line):
    assert redaction.hidden_arguments(line.split()) == line.split()


def test_a_secret_that_was_given_is_hidden_wherever_a_program_prints_it(monkeypatch):
    monkeypatch.setenv("TRACKER_API_KEY", VALUE)
    redaction.hidden_arguments(["--password", "a b's"])
    printed = f"401 for x{VALUE}x, ['a b's'], /login/a%20b%27s\n    login(token=args.token)"
    assert redaction.hide(printed) == "401 for x***x, ['***'], /login/***\n    login(token=args.token)"


def test_a_shell_gives_the_printed_command_its_secrets_back(monkeypatch):
    monkeypatch.setenv("MY_HUB", HUB)
    words = ["--login", HUB, "--db=pg://me:$x'y@h/${HOME}", "--other=pg://me:second@h", "", "--api-key", VALUE]
    line = redaction.for_a_shell(redaction.hidden_arguments(words, with_names=True))
    assert not any(each in line for each in (HUB, VALUE, "second"))
    given = os.environ | {"URL_PASSWORD": "$x'y", "URL_PASSWORD_2": "second", "API_KEY": VALUE}
    assert subprocess.check_output(f"printf '%s\\n' {line}", shell=True, env=given, text=True).splitlines() == words


def test_a_record_that_holds_a_secret_opens_without_it(tmp_path):
    failed = builders.row(status="failed", reason="no access for swordfish")
    stored = record.save(
        builders.run([failed], command=["torchtare", "--arg=--hub-token", "--arg=swordfish"]), tmp_path
    )
    run = record.load(stored)
    assert (run.command[-1], run.rows[0].reason) == ("--arg=<secret:HUB_TOKEN>", "no access for ***")


def test_the_site_links_to_no_address_with_a_token():
    assert addresses.public(f"https://git.example/x?private_token={VALUE}&id=") is None
