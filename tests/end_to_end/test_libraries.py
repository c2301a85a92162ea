"""Installed libraries are imported once for all workers, unless that would make a worker unlike a program."""

import os

import pytest

COUNTED = """
    import os
    with open(os.environ["IMPORTS"], "a") as file:
        print(__name__, file=file)
"""
WORKLOAD = "import shop\ndef step():\n    return shop.step"


@pytest.fixture
def gate(project, tmp_path):
    """Gates two versions of `shop`, with libraries that lie outside both. Returns the result and each one's imports."""

    def run(libraries, base, head, *flags, config=""):
        project.write({f"../libraries/{name}.py": COUNTED + text for name, text in libraries.items()})
        project.write({"base/shop.py": base, "head/shop.py": f"{head}\n", "w.py": WORKLOAD})
        project.write({"s.yaml": "cases: [{name: a, workload: 'w.py:step'}]", "c.yaml": f"threshold: 50%\n{config}"})
        path = os.pathsep.join([str(tmp_path / "libraries"), *filter(None, [os.environ.get("PYTHONPATH")])])
        env = {"PYTHONPATH": path, "IMPORTS": str(log := tmp_path / "imports")}
        words = ["gate", "s.yaml", "--config", "c.yaml", "--base", "base", "--head", "head", *flags]
        return project.run(*words, env=env), log.read_text().split().count

    return run


def test_only_a_library_that_a_fork_can_inherit_is_imported_once(gate):
    libraries = {
        "plain": "\n    FLAVOUR = os.environ.get('FLAVOUR')",
        "threaded": """
    import threading
    thread = threading.Thread(target=threading.Event().wait, daemon=True)
    thread.start()""",
        "plugin": """
    try:
        from shop import SIDE
    except ImportError:
        SIDE = None""",
        "logger": "\n    log = open(os.devnull)",
    }
    shop = """
        import os
        SIDE = __file__
        os.environ["FLAVOUR"] = "mint"
        import threaded, plugin, plain, logger
        assert (plain.FLAVOUR, plugin.SIDE, threaded.thread.is_alive()) == ("mint", SIDE, True)
        def step():
            return sum(range(20000))
    """
    result, imports = gate(libraries, shop, shop, "--all")
    assert result.column("verdict") == {"s/a/cpu/plain": "same"}, result
    assert imports("plain") <= 5 < 10 <= min(map(imports, ("threaded", "plugin", "logger")))


@pytest.mark.parametrize(
    ("base", "head"),
    [("pass", "import tracer"), ("import tracer", "os.environ['LEVEL'] = '5'; import tracer")],
    ids=["only the head imports it", "only the head sets its variable"],
)
def test_the_base_does_not_inherit_what_the_head_asks_of_a_library(gate, base, head):
    level = 5 if base == "pass" else 1
    libraries = {
        "kernel": "\n    WORK = 1",
        "tracer": f"\n    import kernel\n    kernel.WORK = int(os.environ.get('LEVEL', {level}))",
    }
    shop = "import os, kernel\n{}\ndef step():\n    return sum(range(20000 * kernel.WORK))"
    result, imports = gate(libraries, shop.format(base), shop.format(head))
    assert result.column("verdict") == {"s/a/cpu/plain": "slower"}, result
    assert imports("kernel") <= 4


@pytest.mark.slow
def test_a_cost_that_depends_on_the_order_of_imports_is_found_by_the_long_trials(gate):
    libraries = {"kernel": "\n    from math import fsum"}
    shop = "import math\n{}\nimport kernel\ndef step():\n    return kernel.fsum(range(20000))"
    patched = "usual = math.fsum; math.fsum = lambda numbers: [usual(numbers) for _ in range(5)]"
    result, _ = gate(libraries, shop.format(""), shop.format(patched), "--horizon", "0.3s")
    assert result.column("verdict") == {"s/a/cpu/plain": "slower"}, result


@pytest.mark.slow
def test_a_config_can_have_every_worker_import_for_itself(gate):
    shop = "import plain\ndef step():\n    return sum(range(20000))"
    result, imports = gate({"plain": ""}, shop, shop, "--all", config="share_imports: false")
    assert result.code == 0, result
    assert imports("plain") >= 10
