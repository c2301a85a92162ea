"""`torchtare audit` on small programs whose instrumentation is known, and too dear to miss."""

import pytest

import browsing

TRAIN = """
    import logging, os, sys
    import torch

    class Slow(logging.Handler):
        def emit(self, record):
            sum(range(100_000))

    log = logging.Logger("train")
    log.addHandler(Slow())

    def watch_gradients(model):
        log.info("a call that belongs to the function around it")
        sum(range({watching}))

    def scale_gradients(model):
        sum(range(100_000))
        model.weight.grad /= 2

    def average_weights(model):
        sum(range(20_000))
        average[:] = [0.9 * old + 0.1 * new.detach() for old, new in zip(average, model.parameters())]

    def evaluate(model):
        with torch.no_grad():
            sum(range(1_000_000))
            return model(torch.ones(8)).sum().item()

    def train_once():
        optimizer.zero_grad()
        loss = model(torch.randn(4, 8) + {noise}).square().mean()
        loss.backward()
        scale_gradients(model)
        watch_gradients(model)
        optimizer.step()
        return loss.item()

    model = torch.nn.Linear(8, 8)
    average = [each.detach().clone() for each in model.parameters()]
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(200):
        log.info("loss %s", train_once())
        average_weights(model)
        if step % 50 == 49:
            evaluate(model)
"""
BARE = """
    import torch

    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(10_000):
        model(torch.randn(4, 8)).sum().backward()
        optimizer.step()
"""
QUICKLY = ("--threshold", "15%")


def train(watching=80_000, noise="0"):
    return {"train.py": TRAIN.format(watching=watching, noise=noise)}


def costs(result):
    assert result.code == 0, result
    return {each["name"]: each for each in result.report["costs"]}


@pytest.fixture(scope="module")
def audited(shared_project):
    shared_project.write(train()).commit()
    files = ("--write", "suite.yaml", "--html", "../audit.html", "--markdown", "../audit.md")
    return shared_project.run("audit", *QUICKLY, *files, "--", "python", "train.py")


def test_what_only_observes_is_listed_with_its_line_and_the_dearest_first(audited):
    found = costs(audited)
    assert [(name, each["where"], each["calls_per_step"]) for name, each in found.items()] == [
        ("watch_gradients", "train.py:33", 1),
        ("logging", "train.py:41", 1),
    ]
    assert audited.report["all"]["low"] > found["watch_gradients"]["overhead"]["ratio"] > 1.3
    assert audited.out.startswith("Instrumentation adds ")


def test_evaluation_is_listed_apart(audited):
    assert [each["name"] for each in audited.report["periodic"]] == ["evaluate"]


def test_a_call_whose_argument_trains_is_priced_without_that_argument(audited):
    assert not costs(audited)["logging"]["includes_arguments"]
    assert "The cost of working out the arguments is not included for" in audited.out


def test_the_page_has_a_bar_for_each_cost_and_fits_a_phone(audited, shared_project):
    page = (shared_project.root.parent / "audit.html").as_uri()
    with browsing.opened(page, allowed=page) as browser:
        browser.set_viewport_size(browsing.PHONE)
        assert browser.locator("#costs .interval").count() == 3
        assert browsing.fits_the_screen(browser)
    assert "| `watch_gradients` | `train.py:33` |" in (shared_project.root.parent / "audit.md").read_text()


@pytest.mark.slow
def test_the_written_suite_passes_as_it_is_and_fails_a_piece_that_gets_dearer(audited, shared_project):
    result = shared_project.run("run", "suite.yaml", "-k", "watch_gradients")
    assert (result.code, list(result.column("budget").values())) == (0, [None, "within"]), result
    shared_project.commit()
    result = shared_project.write(train(watching=600_000)).run("gate", "suite.yaml", "-k", "watch_gradients")
    assert (result.code, list(result.column("verdict").values())[1]) == (1, "slower"), result


def test_a_suite_that_exists_is_never_overwritten(audited, shared_project):
    before = (shared_project.root / "suite.yaml").read_text()
    result = shared_project.run("audit", "--write", "suite.yaml", "--", "python", "train.py")
    assert (result.code, "exists already" in result.err) == (2, True)
    assert (shared_project.root / "suite.yaml").read_text() == before


@pytest.mark.slow
def test_a_program_that_is_not_repeatable_gets_only_the_known_kinds(project):
    result = project.write(train(noise="os.getpid() % 1000 / 1000")).run("audit", *QUICKLY, "--script", "train.py")
    assert list(costs(result)) == ["logging"]
    assert "Two runs with one seed do not train alike" in result.out


@pytest.mark.slow
def test_a_program_with_no_instrumentation_has_nothing_found_behind_a_shell(project):
    result = project.write({"train.py": BARE, "go.sh": "python train.py\n"}).run("audit", "--", "bash", "go.sh")
    assert (costs(result), "nothing found above 1%" in result.out) == ({}, True)


def test_a_program_that_fails_exits_3_with_its_own_error(project):
    project.write({"train.py": "import sys, torch\nsys.exit('there is no data')\n"})
    result = project.run("audit", "--script", "train.py")
    assert (result.code, result.report["outcome"], "there is no data" in result.err) == (3, "error", True)
