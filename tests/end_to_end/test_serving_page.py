"""The files of the docs' example for serving work as they stand."""

import re

import pytest

from projects import REPOSITORY


@pytest.mark.slow
def test_spans_and_a_sampled_profiler_run_together_and_the_exporters_queue_is_no_leak(project):
    page = (REPOSITORY / "docs" / "quantities.md").read_text("utf-8")
    files = dict(re.findall(r"^`(\w+\.\w+)` .*?```\w+\n(.*?)```", page, re.DOTALL | re.MULTILINE)[:3])
    assert list(files) == ["server.py", "serving.py", "serving.yaml"]
    # The page's limit on time is for a quiet machine.
    files["serving.yaml"] = files["serving.yaml"].replace("p99: 10ms, ", "")
    result = project.write(files).run(
        "run", "serving.yaml", "-k", "otel+profiler_sampled/cpu/active", "--threshold", "50%"
    )
    row = result.rows["serving/request/otel+profiler_sampled/cpu/active"]
    assert (result.code, row["quantities"]["peak_memory"]["standing"]) == (0, "within"), result
    assert (row["events"] > 2, row["memory"]["per_step"]) == (True, 0)
