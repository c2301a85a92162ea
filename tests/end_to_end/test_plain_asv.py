"""`asv check` and `asv run`, through this repository's asv.conf.json."""

import json
import math

import pytest
from asv.results import iter_results

from projects import REPOSITORY, asv


@pytest.mark.slow
def test_asv_runs_the_rows_of_a_config_in_a_series_of_their_own(project, monkeypatch):
    config = json.loads((REPOSITORY / "asv.conf.json").read_text())
    config["benchmark_dir"] = str(REPOSITORY / config["benchmark_dir"])
    project.write_shop().write({"asv.conf.json": json.dumps(config)})
    project.write({"skipping.py": "import torchtare\ndef score(device): raise torchtare.Skip('no')"})
    project.write({"skip.yaml": "cases: [{name: not-here, workload: 'skipping.py:score'}]"})
    commit = project.write({"c.yaml": f"{{suites: [suite.yaml, skip.yaml], source: '{project.root}'}}"}).commit()
    monkeypatch.setenv("HOME", str(project.root.parent))
    assert "No problems found" in asv("check", cwd=project.root)
    monkeypatch.setenv("TORCHTARE_ASV_CONFIG", str(project.root / "c.yaml"))
    asv("machine", "--yes", cwd=project.root)
    asv("run", "--bench", "active|not", "--set-commit-hash", commit, cwd=project.root)
    [results] = iter_results(str(project.root / "results" / "asv"))
    values = {key: results.get_result_value(key, [])[0] for key in results.get_all_result_keys()}
    assert values.pop("shop.score.spans.cpu.active.track_overhead") > 1.5
    assert math.isnan(values.pop("skip.not~2d~here.cpu.plain.track_time"))
    assert not results.env_name.startswith("torchtare-")
    asv("publish", cwd=project.root)
    assert list(project.root.glob("results/html/graphs/**/shop.score.spans.cpu.active.track_overhead.json"))
