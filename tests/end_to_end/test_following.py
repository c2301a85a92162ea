"""A gate measures only the rows that the change reaches."""

import json

import pytest

LIBRARY = """
    import torch

    def quick():
        return sum(range(5000))

    def other():
        return sum(range(5001))

    def rare():
        return 1

    def compiled(x):
        return x + 2

    def scripted(x: torch.Tensor):
        return x + 3

    def unused():
        return 4
"""
WORKLOADS = """
    import itertools, shop, torch

    def quick(device):
        return shop.quick

    def other(device):
        return shop.other

    def late(device):
        steps = itertools.count()
        return lambda: shop.rare() if next(steps) == 900 else sum(range(20_000))

    def compiled(device):
        step = torch.compile(lambda x: shop.compiled(x), backend="eager", fullgraph=True)
        return lambda: step(torch.ones(2))

    def scripted(device):
        step = torch.jit.script(shop.scripted)
        return lambda: step(torch.ones(2))
"""
TRAIN = """
    import torch, shop
    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    loader = torch.utils.data.DataLoader(range(10**6), num_workers=1, collate_fn=lambda _: shop.other())
    for _ in loader:
        model(torch.ones(8)).sum().backward()
        optimizer.step()
    shop.unused()
"""
SLOWER = LIBRARY.replace("5000", "50_000")


def shop(project, *cases):
    listed = "".join(f"- {{name: {name}, workload: 'workloads.py:{name}', threshold: 50%}}\n" for name in cases)
    files = {"shop/__init__.py": LIBRARY, "workloads.py": WORKLOADS, "suite.yaml": f"cases:\n{listed}"}
    project.write(files | {"train.py": TRAIN, "README.md": "Sells."}).commit()
    return project


def unreached(result):
    return {row["case"] for row in result.rows.values() if (row["status"], row["unreached"]) == ("skipped", True)}


def test_only_the_reached_row_is_measured_and_what_no_row_ran_is_named(project):
    shop(project, "quick", "other").write({"shop/__init__.py": SLOWER.replace("return 4", "return 5")})
    result = project.run("gate", "suite.yaml")
    assert (result.code, unreached(result), result.report["not_exercised"]) == (
        1,
        {"other"},
        ["shop/__init__.py:unused"],
    ), result
    assert "Skipped 1 row that the change does not reach" in result.out
    assert "run by no row: unused (shop/__init__.py:18)" in result.out
    assert result.report["watched"]["seconds"] >= 1


def test_a_function_that_runs_late_or_only_compiled_is_reached(project):
    edited = LIBRARY.replace("return 1", "return 0 + 1").replace("x + 2", "2 + x").replace("x + 3", "3 + x")
    shop(project, "quick", "late", "compiled", "scripted").write({"shop/__init__.py": edited})
    result = project.run("gate", "suite.yaml")
    assert (result.code, unreached(result), result.report["not_exercised"]) == (0, {"quick"}, []), result


def test_a_change_that_reaches_nothing_passes_unless_strict_and_the_next_gate_watches_nothing(project):
    project.may_reach_no_row = True
    counting = WORKLOADS + "\n    open('../set-ups', 'a').write('.')\n"
    shop(project, "quick", "other").write({"workloads.py": counting}).commit()
    project.write({"shop/__init__.py": LIBRARY.replace("return 4", "return 5")})
    count, results = project.root.parent / "set-ups", []
    for flags in ([], ["--strict"]):
        results.append(project.run("gate", "suite.yaml", *flags))
        results.append(len(count.read_text()))
    first, at_first, second, in_all = results
    assert (first.code, second.code, unreached(second)) == (0, 4, {"quick", "other"}), results
    assert "Nothing that the rows run has changed" in first.out
    assert in_all - at_first == at_first - 2  # Both gates read the suite, and only the first watches its two rows.


def test_a_step_that_only_returns_the_changed_generator_does_not_pass_as_unreached(project):
    lazy = "def lazy():\n    yield sum(range({}))"
    workloads = "import lib\ndef quick():\n    return lambda: lib.lazy()"
    shop(project, "quick").write({"workloads.py": workloads, "lib.py": lazy.format(9)}).commit()
    result = project.write({"lib.py": lazy.format(9000)}).run("gate", "suite.yaml")
    assert (result.code, "a generator that nobody runs" in result.out) == (3, True), result


@pytest.mark.slow
def test_a_row_whose_entry_has_changed_is_measured(project):
    suite = (shop(project, "quick", "other").root / "suite.yaml").read_text()
    project.write({"suite.yaml": suite.replace("50%}", "50%, limits: {step: 1us}}", 1)})
    result = project.run("gate", "suite.yaml")
    assert (result.code, unreached(result)) == (1, {"other"}), result


@pytest.mark.slow
@pytest.mark.parametrize("start", [["python"], ["env", "python"]])
def test_a_program_is_watched_in_its_loader_and_briefly_for_its_readme(project, start):
    project.may_reach_no_row = True
    command = "--threshold", "100%", "--", *start, "train.py"
    shop(project, "quick").write({"README.md": "Sells more."})
    result = project.run("gate", *command)
    assert (result.code, unreached(result), result.report["watched"]["steps"]) == (0, {"train"}, 1), result
    result = project.write({"shop/__init__.py": LIBRARY.replace("return 4", "return 5")}).run("gate", *command)
    assert (result.code, unreached(result), "--horizon 1h would tell" in result.out) == (0, {"train"}, True), result
    result = project.write({"shop/__init__.py": LIBRARY.replace("5001", "500_000")}).run("gate", *command)
    assert (result.code, unreached(result)) == (1, set()), result


@pytest.mark.slow
def test_past_commits_that_do_not_reach_a_row_carry_it_forward_and_a_bisection_passes_over_them(project):
    first = shop(project, "quick").git("rev-parse", "HEAD")
    project.write({"README.md": "Sells more."}).commit()
    culprit = project.write({"shop/__init__.py": SLOWER}).commit()
    carried = project.write({"shop/__init__.py": SLOWER.replace("5001", "5002")}).commit()
    for wanted in (["measured", "measured", "carried forward"], ["already stored"] * 3):
        result = project.run("run", "suite.yaml", "--commits", f"{first}..")
        assert (result.code, [each["status"] for each in result.report["commits"]]) == (0, wanted), result
    [file] = project.root.glob(f"results/asv/*/{carried[:8]}-*.json")
    stored = json.loads(file.read_bytes())
    assert stored["torchtare"]["carried"] == list(stored["results"]) != []
    assert project.run("report").code == 0
    result = project.run("bisect", "suite.yaml", "--base", first)
    assert [each["commit"] for each in result.report["culprits"]] == [culprit], result
    assert "+0% (+0" in result.err or "+0.0%" in result.err
