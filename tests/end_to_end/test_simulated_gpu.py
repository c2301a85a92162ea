"""The whole CUDA path, on a simulated device whose costs are known and far apart."""

import pytest

from projects import on_the_simulated_gpu as run

CODE = """
    import ledger, simulator, torchtare
    from unittest.mock import patch
    import shop

    def extra(): ...
    count = 0

    def step():
        global count
        simulator.spin(shop.host)
        simulator.launch(0.004)
        count += extra() is not None

    def work(device, memory=0):
        ledger.take(memory << 20)
        return step

    class Adding(torchtare.Feature):
        def active(self):
            return patch(f"{__name__}.extra", lambda: [self.cost()])

        def events(self):
            return count

    class Hidden(Adding):
        cost = staticmethod(lambda: simulator.spin(0.001))

    class Exposed(Adding):
        cost = staticmethod(lambda: simulator.spin(0.0115))

    class Reading(Adding):
        cost = staticmethod(simulator.read_back)

    class Blocking(Adding):
        cost = staticmethod(simulator.wait_unseen)
"""
OWN = ("Hidden", "Exposed", "Reading", "Blocking")


def suite(*cases):
    features = ", ".join(f"{name}: 'w.py:{name}'" for name in OWN)
    lines = (f"- {{workload: 'w.py:work', devices: cuda, threshold: 60%, {case}}}\n" for case in cases)
    return f"features: {{{features}}}\ncases:\n{''.join(lines)}"


def measured(project, features):
    project.write({"s.yaml": suite(f"name: a, features: [{features}]"), "w.py": CODE, "shop.py": "host = 0.0005"})
    result = run(project, "run", "s.yaml")
    assert result.code == 0, result
    return result


@pytest.fixture(scope="module")
def result(shared_project):
    return measured(shared_project, "Hidden, Exposed")


@pytest.fixture(scope="module")
def waits(shared_project):
    return measured(shared_project, "Reading, Blocking, event_timing, synchronize_timing")


def active(result, feature):
    return result.rows[f"s/a/{feature}/cuda/active"]


def test_overhead_behind_the_devices_work_is_hidden_and_uses_up_headroom(result):
    idle, row = result.rows["s/a/Hidden/cuda/idle"]["host"], active(result, "Hidden")
    assert row["overhead"]["ratio"] < 1.4 < 1.8 < row["host"]["overhead"]["ratio"]
    assert (idle["bound"], row["host"]["bound"]) == ("device", "device")
    assert idle["seconds"] < 0.002 < idle["headroom"]
    assert 0 < row["host"]["hidden"] < row["host"]["seconds"]
    assert row["host"]["headroom"] < idle["headroom"]
    assert row["warnings"] == []


def test_overhead_past_the_headroom_shows_in_the_step(result):
    row = active(result, "Exposed")
    assert row["overhead"]["ratio"] > 2
    assert row["host"]["seconds"] > 0.75 * row["seconds"]
    assert row["host"]["hidden"] < row["host"]["seconds"] / 1.5


@pytest.mark.parametrize(
    ("feature", "says", "bound"),
    [
        ("synchronize_timing", "2 a step, against 0 in 'idle'", "device"),
        ("Reading", "1 a step, against 0 in 'idle'", None),
        ("Blocking", "the host blocks behind queued work", None),
    ],
)
@pytest.mark.slow
def test_an_added_synchronization_is_named(waits, feature, says, bound):
    row = active(waits, feature)
    assert any(each.startswith(f"it adds a synchronization: {says}") for each in row["warnings"])
    assert row["host"]["bound"] == bound


@pytest.mark.slow
def test_a_wait_is_told_apart_from_the_hosts_own_time(waits):
    waiting, events = (active(waits, name) for name in ("synchronize_timing", "event_timing"))
    assert waiting["host"]["waited"] > 2 * waiting["host"]["seconds"]
    assert (events["host"]["waited"], events["host"]["synchronizes"], events["events"]) == (0, 0, 1)
    assert not [each for each in events["warnings"] if "synchronization" in each]


def test_the_card_is_recorded(result):
    assert "GPU: driver 580.1, clock 1500 to 1500 MHz, top clock 1980 MHz" in result.out
    assert result.report["gpu"]["name"] == "Simulated GPU"


@pytest.mark.parametrize(
    ("config", "code"), [pytest.param("threads: 1", 0, marks=pytest.mark.slow), ("fail_on: host", 1)]
)
def test_a_slower_host_is_reported_while_the_device_hides_it(project, config, code):
    project.write({"s.yaml": suite("name: a"), "c.yaml": config, "w.py": CODE, "shop.py": "host = 0.0003"}).commit()
    project.write({"shop.py": "host = 0.002"})
    result = run(project, "gate", "s.yaml", "--config", "c.yaml", "--base", "HEAD")
    [row] = result.rows.values()
    assert (result.code, row["verdict"], row["host"]["verdict"]) == (code, "same", "slower"), result
    assert "which the device hides" in result.out
    assert [check["name"] for check in row["checks"]] == ["host" if code else "memory"]


@pytest.mark.slow
def test_long_runs_take_turns_on_the_device_and_exit(project):
    project.write({"s.yaml": suite("name: a, features: Exposed"), "w.py": CODE, "shop.py": "host = 0.0005"})
    result = run(project, "run", "s.yaml", "--horizon", "40")
    row = active(result, "Exposed")
    assert (result.code, row["horizon"]["steps"]) == (0, 40), result
    assert row["total_overhead"]["ratio"] > 2


@pytest.mark.slow
def test_workers_that_do_not_fit_take_turns_whole_and_one_that_never_fits_fails_alone(project):
    cases = "name: a, features: Hidden, params: {memory: [600, 2000]}", "name: b, features: nvtx, devices: cpu"
    text = suite(*cases).replace("devices: cuda, threshold: 60%, name: b", "name: b")
    result = run(
        project.write({"s.yaml": text, "w.py": CODE, "shop.py": "host = 0"}), "run", "s.yaml", SIMULATED_TROUBLE="4"
    )
    assert list(result.column("status").values()) == ["ok", "ok", "failed", "failed", "skipped", "skipped"], result
    said = " ".join(result.rows["s/a[memory=600]/Hidden/cuda/active"]["warnings"])
    assert all(words in said for words in ("only one worker", "its power cap", "another process is using the GPU"))
    assert "out of memory" in result.rows["s/a[memory=2000]/Hidden/cuda/active"]["reason"]


@pytest.mark.slow
def test_peak_memory_on_the_gpu_is_judged_apart_from_the_hosts(project):
    code = CODE.replace("memory << 20", "shop.megabytes << 20")
    project.write({"s.yaml": suite("name: a, fail_on: [peak_memory]"), "w.py": code})
    project.write({"shop.py": "host, megabytes = 0.0005, 100"}).commit()
    result = run(project.write({"shop.py": "host, megabytes = 0.0005, 400"}), "gate", "s.yaml", "--base", "HEAD")
    checks = {each["name"]: each["verdict"] for each in result.rows["s/a/cuda/plain"]["checks"]}
    assert (result.code, checks) == (1, {"peak_memory": "same", "peak_gpu_memory": "slower"}), result
