from torchtare.cli.outputs import Outputs
from torchtare.errors import SetupError
from torchtare.store import job_summary


def test_many_commands_in_one_step_never_take_the_summary_past_githubs_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary"))
    summary.write_text("theirs\n" * 146_000)
    for length in [5000] * 8 + [1]:
        Outputs(None, tmp_path / "own.md", None, "time").write_failure(SetupError("x" * length))
    text = summary.read_text()
    assert job_summary.MOST_BYTES - 6000 < len(text) <= 1024 * 1024
    assert (text.count("theirs"), text.count("## torchtare"), text.count("left out")) == (146_000, 5, 1)
    assert text.endswith("They are in the log.**\n")
    assert "\nx\n" in (tmp_path / "own.md").read_text()
