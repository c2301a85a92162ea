"""pytest-benchmark tests and asv benchmarks as workloads, and a set-up before each step."""

import pytest

LIBRARY = """
    def slowed(count):
        return sum(range(count * {times})) * 0

    def other(count):
        return sum(range(count)) * 0

    def drain(items):
        assert items, "the input was used up"
        while items:
            slowed(items.pop())
"""
TESTS = """
    import time, pytest, shop

    class TestShop:
        @pytest.mark.parametrize("factor", [2], ids=["a::b c"])
        def test_slowed(self, benchmark, count, factor):
            assert benchmark(shop.slowed, count=count * factor) == 0

    @pytest.mark.benchmark(group="others")
    def test_other(benchmark, count, tmp_path):
        benchmark.extra_info["folder"] = str(tmp_path)
        benchmark(shop.other, count)
        assert benchmark.stats["mean"] > 0

    def test_drain(benchmark):
        def fill():
            time.sleep(0.003)
            return ([500] * 10,), {}
        benchmark.pedantic(shop.drain, setup=fill, rounds=5)

    @pytest.mark.skipif(True, reason="it needs a GPU")
    def test_skipped(benchmark):
        pass

    def test_plain():
        assert False
"""
PYTEST_PROJECT = {
    "benchmarks/test_shop.py": TESTS,
    "benchmarks/test_missing.py": "import pytest\npytest.importorskip('no_such')\ndef test_it(benchmark): pass",
    "benchmarks/conftest.py": "import pytest\n@pytest.fixture\ndef count():\n    return 5000",
    "pytest.ini": "[pytest]\naddopts = --benchmark-columns min,max --benchmark-autosave -n 2 --strict-markers",
    ".gitignore": "results",
}


def verdicts(result):
    rows = {name.removesuffix("/cpu/plain"): row for name, row in result.rows.items()}
    return {name: "unreached" if row["unreached"] else row["verdict"] or row["status"] for name, row in rows.items()}


def test_a_slowed_function_fails_only_the_tests_that_call_it(project):
    project.write(PYTEST_PROJECT | {"shop.py": LIBRARY.format(times=1)}).commit()
    new = TESTS + "\n    def test_new(benchmark):\n        benchmark(shop.other, 5000)\n"
    project.write({"shop.py": LIBRARY.format(times=5), "benchmarks/test_shop.py": new})
    result = project.run("gate", "--pytest", "benchmarks", "--threshold", "100%")
    assert result.code == 1, result
    assert verdicts(result) == {
        "pytest/benchmarks/test_shop.py::TestShop::test_slowed[a::b c]": "slower",
        "pytest/benchmarks/test_shop.py::test_other": "unreached",
        "pytest/benchmarks/test_shop.py::test_drain": "slower",
        "pytest/benchmarks/test_shop.py::test_skipped": "skipped",
        "pytest/benchmarks/test_shop.py::test_new": "new",
        "pytest/benchmarks/test_missing.py": "skipped",
    }
    drain = result.rows["pytest/benchmarks/test_shop.py::test_drain/cpu/plain"]
    assert drain["seconds"] < 0.002
    assert drain["causes"][0]["name"] == "slowed"
    assert "it needs a GPU" in result.out
    assert project.git("status", "--porcelain", "--ignored").split()[1::2] == [
        *("benchmarks/test_shop.py", "shop.py", "results/")
    ]


def test_a_test_that_fails_before_or_after_its_benchmark_fails_its_row(project):
    tests = """
        import pytest

        @pytest.fixture
        def broken():
            raise OSError("no data")

        def test_before(benchmark, broken):
            benchmark(int)

        def test_after(benchmark):
            assert benchmark(int) == 1, "a wrong result"

        def test_never(benchmark):
            pass
    """
    suite = "cases: [{name: all, pytest: test_it.py}, {name: one, pytest: 'test_it.py::test_never'}]"
    result = project.write({"test_it.py": tests, "suite.yaml": suite}).run("run", "suite.yaml")
    reasons = {name.split("/")[1]: reason for name, reason in result.column("reason").items()}
    assert result.code == 3
    assert reasons.pop("all::test_it.py::test_before").endswith("OSError: no data")
    assert "a wrong result" in reasons.pop("all::test_it.py::test_after")
    assert reasons == dict.fromkeys(
        ["all::test_it.py::test_never", "one::test_it.py::test_never"], "the test never calls its benchmark fixture"
    )


def test_a_path_without_benchmarks_is_bad_input(project):
    project.write({"test_plain.py": "def test_it(): pass", "test_broken.py": "import no_such"})
    plain, broken = (project.run("list", "--pytest", name) for name in ("test_plain.py", "test_broken.py"))
    assert (plain.code, broken.code) == (2, 2)
    assert "no test there that uses the 'benchmark' fixture" in plain.err
    assert "No module named 'no_such'" in broken.err


def test_asv_benchmarks_run_with_their_set_up_and_other_kinds_are_skipped(project):
    calls = project.root.parent / "calls"
    benchmarks = f"""
        import shop

        class Drain:
            params, param_names, number = ["list", "gpu"], ["kind"], 1

            def setup_cache(self):
                print("made", file=open("{calls}", "a"))
                open("count.txt", "w").write("500")
                return 10

            def setup(self, length, kind):
                if kind == "gpu":
                    raise NotImplementedError
                self.items = [int(open("count.txt").read())] * length

            def time_drain(self, length, kind):
                shop.drain(self.items)

            def teardown(self, length, kind):
                del self.items

        def time_other():
            shop.other(5000)

        def mem_list():
            return [0]

        def timeraw_import():
            return "import shop"
    """
    files = {
        "asv.conf.json": '{"benchmark_dir": "speed" // of asv\n}',
        "speed/__init__.py": "",
        "speed/it.py": benchmarks,
    }
    project.write(files | {"shop.py": LIBRARY.format(times=1)}).commit()
    project.write({"shop.py": LIBRARY.format(times=5)})
    result = project.run("gate", "--asv", "asv.conf.json", "--threshold", "100%")
    assert result.code == 1, result
    assert verdicts(result) == {
        "asv/it.Drain.time_drain[kind=list]": "slower",
        "asv/it.Drain.time_drain[kind=gpu]": "skipped",
        "asv/it.time_other": "unreached",
        "asv/it.mem_list": "skipped",
        "asv/it.timeraw_import": "skipped",
    }
    assert calls.read_text().split() == ["made"] * 2
    assert not (project.root / "count.txt").exists()


@pytest.mark.slow
def test_a_set_up_before_each_step_is_in_no_time_count_or_profile(project):
    workloads = """
        import shop, torchtare

        def drain():
            return torchtare.with_setup(shop.drain, shop.fill)
    """
    fill = """
    import logging
    def fill():
        logging.getLogger("shop").debug("filled")
        other({count})
        return [500] * 10
    """
    suite = """
        features:
          log: {active: {log: {shop: DEBUG}}, events: {log: shop}}
        cases:
          - {name: plain, workload: "workloads.py:drain", threshold: 100%}
          - {name: logged, workload: "workloads.py:drain", features: log}
    """
    project.write({"workloads.py": workloads, "suite.yaml": suite})
    project.write({"shop.py": LIBRARY.format(times=1) + fill.format(count=100_000)}).commit()
    project.write({"shop.py": LIBRARY.format(times=5) + fill.format(count=1_000_000)})
    result = project.run("gate", "suite.yaml", "--horizon", "20")
    row = result.rows["suite/plain/cpu/plain"]
    assert row["verdict"] == "slower", result
    assert row["seconds"] < 0.003
    assert [cause["name"] for cause in row["causes"] if cause["kind"] == "function"] == ["slowed"]
    assert "the feature did not fire" in result.rows["suite/logged/log/cpu/active"]["reason"]


def test_a_test_with_only_the_marker_is_timed_whole_and_none_is_dropped(project):
    tests = """
        import pytest, shop

        @pytest.mark.benchmark
        def test_marked(tmp_path):
            shop.slowed(5000)

        def test_asks_later(request):
            request.getfixturevalue("benchmark")(shop.other, 5000)
    """
    optional = {"speed/gpu/conftest.py": "import pytest\npytest.importorskip('no_such')"}
    optional["speed/gpu/test_gpu.py"] = "def test_it(benchmark): pass"
    project.write({"speed/test_it.py": tests, "shop.py": LIBRARY.format(times=1)} | optional).commit()
    flags = "--pytest=speed", "--threshold=100%", "--all"
    result = project.write({"shop.py": LIBRARY.format(times=5)}).run("gate", *flags)
    assert verdicts(result) == {
        "pytest/speed/test_it.py::test_marked": "slower",
        "pytest/speed/test_it.py::test_asks_later": "same",
        "pytest/speed/gpu": "skipped",
    }, result


def test_what_pytest_keeps_of_logs_warnings_and_output_is_not_the_codes_memory(project):
    tests = """
        import logging, warnings

        def noisy():
            logging.getLogger("shop").warning("cold: %s", list(range(20)))
            warnings.warn("old", DeprecationWarning)
            print("x" * 200)

        def test_it(benchmark, caplog, capsys):
            benchmark(noisy)
            assert (len(caplog.records), len(capsys.readouterr().out)) == (1, 201)
    """
    result = project.write({"test_it.py": tests}).run("run", "--pytest", "test_it.py")
    assert (result.code, [row["memory"]["per_step"] for row in result.rows.values()]) == (0, [0]), result


def test_a_benchmark_whose_work_nobody_runs_fails(project):
    project.write({"test_it.py": "def test_it(benchmark):\n    benchmark(lambda: (each for each in range(9)))"})
    result = project.run("run", "--pytest", "test_it.py")
    assert (result.code, "a generator that nobody runs" in result.out.splitlines()[-1]) == (3, True), result


def test_asvs_config_is_read_as_asv_reads_it_and_the_base_may_lack_what_the_head_imports(project):
    config = """{
        "repo": "..", "repo_subdir": "python", "benchmark_dir": ".", "project": "shop",
        "matrix": {"env_nobuild": {"COUNT": ["5000", "9"]}}
    }"""
    timed = """
        import os
        from shop import slowed
        assert (os.environ["ASV_PROJECT"], os.environ["COUNT"]) == ("shop", "5000")
        def time_slowed():
            slowed(5000)
    """
    files = {"speed/asv.conf.json": config, "speed/__init__.py": "", "speed/it.py": timed}
    project.write(files | {"python/src/shop.py": LIBRARY.format(times=1)}).commit()
    timed = timed.replace("import slowed", "import added, slowed") + "    def time_added():\n            added()\n"
    project.write({"speed/it.py": timed, "python/src/shop.py": LIBRARY.format(times=5) + "    added = int\n"})
    result = project.run("gate", "--asv", "speed/asv.conf.json", "--threshold", "100%")
    expected = {"asv/it.time_slowed": "slower", "asv/it.time_added": "new", "asv/matrix[COUNT=9]": "skipped"}
    assert (result.code, verdicts(result), "--accept" in result.out) == (1, expected, False), result


def test_a_workload_is_compared_although_its_file_imports_a_name_that_the_base_lacks(project):
    work = "from shop import slowed\ndef work():\n    return lambda: slowed(5000)"
    suite = "cases: [{name: a, workload: 'work.py:work', threshold: 100%}]"
    project.write({"suite.yaml": suite, "work.py": work, "shop.py": LIBRARY.format(times=1)}).commit()
    project.write(
        {"work.py": work.replace("import", "import added,"), "shop.py": LIBRARY.format(times=5) + "    added = 1"}
    )
    result = project.run("gate", "suite.yaml")
    assert (result.code, verdicts(result)) == (1, {"suite/a": "slower"}), result
