"""A step that does not do the work that it seems to is refused, or gets a warning with the fix."""

WORKLOADS = """
    import io
    from concurrent.futures import ThreadPoolExecutor
    import torch
    import shop

    def lazy(device):
        return lambda: (1, (torch.ones(size) for size in range(9)))

    def used_up(device):
        lines = io.StringIO("1 2 3\\n" * 2000)
        return lambda: shop.load(lines)

    def threads(device):
        with ThreadPoolExecutor(2) as pool:
            yield lambda: list(pool.map(sum, [range(50_000)] * 2))

    def warming_up(device):
        model, x = torch.nn.LazyLinear(4), torch.ones(4)

        def step():
            import tomllib
            return model(x)

        return step
"""
LIBRARY = """
    def load(lines):
        for line in lines:
            sum(range({work}))
"""


def write(project, *cases, work=100):
    suite = "".join(f"  - {{name: {name}, workload: 'workloads.py:{name}', threshold: 100%}}\n" for name in cases)
    files = {"workloads.py": WORKLOADS, "shop/__init__.py": LIBRARY.format(work=work)}
    project.write({"suite.yaml": f"name: s\ncases:\n{suite}", **files})


def test_unrun_work_fails_its_row_and_threads_on_one_core_get_a_warning(project):
    write(project, "lazy", "threads", "warming_up")
    result = project.run("run", "suite.yaml")
    lazy, threads, warming_up = result.rows.values()
    assert result.code == 3, result
    assert "output[1] is a generator that nobody runs" in lazy["reason"]
    assert "list(...)" in lazy["reason"]
    assert any("shared one core" in each and "'cores'" in each for each in threads["warnings"]), result
    assert (warming_up["status"], warming_up["warnings"]) == ("ok", [])


def test_a_gate_compares_a_first_step_that_uses_up_its_input(project):
    write(project, "used_up")
    project.commit()
    write(project, "used_up", work=2000)
    result = project.run("gate", "suite.yaml", "--base", "main")
    [row] = result.rows.values()
    assert result.code == 1, result
    assert {check["name"]: check["verdict"] for check in row["checks"]}["first_step"] == "slower"
    assert any("make the input or clear the cache inside the step" in each for each in row["warnings"])
    assert "first step slower" in result.out
