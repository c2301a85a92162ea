"""Ways in which a real GPU differs from a CPU, each of which the simulated one has been taught."""

import itertools

import pytest

from projects import on_the_simulated_gpu as run

pytestmark = pytest.mark.slow

CODE = """
    import os, pathlib
    import simulator, torch
    import shop

    def host_bound(device):
        def step():
            simulator.spin(0.004)
            simulator.launch(shop.kernel)
        return step

    def reading(device):
        return lambda: (simulator.launch(0.001), simulator.read_back())

    def cached(device):
        return lambda: simulator.launch(0.001, when_cold=0.003)

    def second_device(device):
        return lambda: simulator.launch(0.2, device=1)

    def eager_import(device):
        import torch.eager_kernels
        return cached(device)

    def compiling(device):
        simulator.compile_for_the_device()
        return cached(device)

    def asking(device):
        assert simulator.NVML_CHECK not in os.environ
        return torch.cuda.is_available

    def busy_set_up(device):
        simulator.launch(0.3)
        return cached(device)

    def near_the_tolerance(device, state):
        "The first process of 'active' gives another output, by chance."
        first = pathlib.Path(os.environ["SIMULATED_GPU"], state)
        output = float(state == "active" and not first.exists())
        first.touch()
        return lambda: simulator.launch(0.001) or output
"""
SUITE = """
    cases:
      - {name: warm, workload: 'w.py:cached'}
      - {name: cold, workload: 'w.py:cached', cold_l2: true}
      - {name: second_device, workload: 'w.py:second_device', measure: first_step}
      - {name: eager_import, workload: 'w.py:eager_import'}
      - {name: compiling, workload: 'w.py:compiling'}
      - {name: asking, workload: 'w.py:asking', devices: cpu}
      - {name: busy_set_up, workload: 'w.py:busy_set_up', measure: first_step}
      - {name: unsteady, workload: 'w.py:near_the_tolerance', features: event_timing}
"""
CONFIG = "{suites: s.yaml, devices: cuda, threshold: 300%}"


def write(project, suite, kernel=0.001):
    return project.write({"s.yaml": suite, "torchtare.conf.yaml": CONFIG, "w.py": CODE, "shop.py": f"{kernel=}"})


@pytest.fixture(scope="module")
def result(shared_project):
    return run(write(shared_project, SUITE), "run", SIMULATED_DEVICES="2")


@pytest.mark.parametrize("row", ["eager_import/cuda", "compiling/cuda", "asking/cpu"])
def test_a_worker_is_unharmed_by_what_its_parent_needs(result, row):
    assert result.rows[f"s/{row}/plain"]["reason"] is None


def test_a_cold_cache_is_flushed_off_the_clock_and_is_no_wait_of_the_steps(result):
    warm, cold = (result.rows[f"s/{name}/cuda/plain"] for name in ("warm", "cold"))
    on_device = [row["quantities"]["device"]["head"]["value"] for row in (warm, cold)]
    assert on_device == pytest.approx([0.001, 0.004], rel=0.01)
    assert cold["seconds"] > 2 * warm["seconds"]
    assert (cold["host"]["synchronizes"], cold["warnings"]) == (0, [])


def test_work_on_another_device_is_timed(result):
    assert result.rows["s/second_device/cuda/plain"]["seconds"] > 0.19


def test_no_two_processes_have_kernels_on_the_card_at_once(result, shared_project):
    lines = (shared_project.root.parent / "card/kernels").read_text().splitlines()
    kernels = sorted(tuple(map(float, line.split())) for line in lines)
    assert len({pid for _, _, pid in kernels}) > 40
    assert [pair for pair in itertools.pairwise(kernels) if pair[0][2] != pair[1][2] and pair[1][0] < pair[0][1]] == []


def test_an_output_that_differs_by_chance_is_only_a_warning(result):
    row = result.rows["s/unsteady/event_timing/cuda/active"]
    assert "the step's output differs from one run to the next, so states were not compared" in row["warnings"]


def test_a_slower_kernel_under_a_step_that_the_host_bounds_is_found_on_an_exclusive_card(project):
    cases = [("warned", "host_bound", "[]"), ("gated", "host_bound", "device"), ("reading", "reading", "device")]
    suite = "cases:\n" + "".join(f"- {{name: {a}, workload: 'w.py:{b}', fail_on: {c}}}\n" for a, b, c in cases)
    write(project, suite).commit()
    result = run(write(project, suite, 0.003), "gate", "--base", "HEAD", "--threshold", "100%", SIMULATED_EXCLUSIVE="1")
    warned, gated, reading = result.rows.values()
    assert (result.code, gated["verdict"], gated["checks"][0]["name"]) == (1, "same", "device"), result
    assert gated["checks"][0]["change"]["ratio"] == pytest.approx(3, rel=0.01)
    assert any("'device' in 'fail_on'" in each for each in warned["warnings"])
    assert any("room for only one worker" in each for each in warned["warnings"])
    assert (reading["checks"][0]["verdict"], "time on the device was not measured" in result.out) == ("unsure", True)


def test_a_script_runs_to_its_horizon_on_the_device(project):
    script = "import simulator\ndef step():\n    simulator.launch({})\nfor _ in range(100_000):\n    step()\n"
    project.write({"train.py": script.format(0.001)}).commit()
    flags = "--script", "train.py", "--step", "step", "--device", "cuda", "--horizon", "100", "--threshold", "100%"
    result = run(project.write({"train.py": script.format(0.004)}), "gate", "--base", "HEAD", *flags)
    [row] = result.rows.values()
    assert (result.code, row["verdict"], row["horizon"]["steps"]) == (1, "slower", 100), result
    assert row["quantities"]["device"]["change"]["ratio"] == pytest.approx(4, rel=0.01)
