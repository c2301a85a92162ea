"""A training command, as its owner launches it."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

import torchtare
from projects import on_the_simulated_gpu

TRAIN = """
    import os, torch
    #top

    def extra():
        sum(range(400_000))

    def main(rank=0):
        #before
        model = torch.nn.Linear(8, 8)
        if torch.distributed.is_initialized():
            model = torch.nn.parallel.DistributedDataParallel(model)
        optimizers, batch, every = [torch.optim.SGD(model.parameters(), lr=0)], 4, 1
        #set up
        for step in range(1, 10**6):
            model(torch.ones(batch, 8)).sum().backward()
            sum(range(10_000 * batch))
            if step % every == 0:
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
            #each step

    if __name__ == "__main__":
        main()
"""
ON_PORT = (
    'torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:12355", rank=rank, world_size=2)',
    "torch.multiprocessing.spawn(main, nprocs=2)",
)


def train(main="main()", **parts):
    text = textwrap.dedent(TRAIN).replace("    main()\n", f"    {main}\n")
    for mark, code in parts.items():
        text = text.replace(f"#{mark.replace('_', ' ')}", code)
    return text


def gate(project, *command, **head):
    """The base is what the project holds, and `head` replaces files of it."""
    project.commit()
    project.write({name.replace("__", "/") + ".py": text for name, text in head.items()})
    result = project.run("gate", "--threshold", "50%", "--", *command)
    [row] = result.rows.values()
    return result, row


@pytest.fixture
def offline(project):
    """The stores of torchrun and of `tcp://` listen on every interface, so they get a network with only loopback."""
    project.prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*project.prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs iproute2 and the right to make network namespaces")
    return project


@pytest.mark.all_cores
def test_a_module_is_gated_and_repeated_by_its_command(project, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := project.root.parent / "summary.md"))
    project.write({"shop/__init__.py": "", "shop/fit.py": train()})
    result, row = gate(project, "python", "-m", "shop.fit", "size=1", shop__fit=train(each_step="extra()"))
    assert (result.code, row["id"], row["causes"][0]["name"]) == (1, "command/shop.fit/cpu/plain", "extra"), result
    assert row["samples"] == {"base": 4, "head": 4}
    assert re.search(r"--command python --base \w+ --arg=-m --arg=shop.fit --arg=size=1", summary.read_text())


@pytest.mark.slow
def test_a_shell_script_that_replaces_the_import_path_runs_each_sides_own_code(project):
    script = 'set -e\ncd "$(dirname "$0")/.."\nexport PYTHONPATH=lib\npython -u train.py\n'
    project.write({"scripts/train.sh": script, "lib/hooks.py": "def hook(): pass"})
    project.write({"train.py": train(top="import hooks", each_step="hooks.hook()")})
    result, row = gate(project, "bash", "scripts/train.sh", lib__hooks="def hook(): sum(range(400_000))")
    assert (result.code, row["causes"][0]["name"], row["causes"][0]["file"]) == (1, "hook", "lib/hooks.py"), result


@pytest.mark.slow
@pytest.mark.all_cores
def test_under_torchrun_the_rank_that_grew_is_named(offline):
    join = 'torch.distributed.init_process_group("gloo"); rank = torch.distributed.get_rank()'
    script = train(before=join, each_step="rank and extra()")
    offline.write({"train.py": script.replace("400_000", "1")})
    slower = script.replace("400_000", "1_200_000")
    result, row = gate(offline, "torchrun", "--nproc-per-node", "2", "train.py", train=slower)
    assert (result.code, row["samples"]["head"]) == (1, 8), result
    assert [(each["name"], each["rank"]) for each in row["causes"] if each["kind"] == "function"] == [("extra", 1)]
    assert "extra on rank 1" in result.out
    assert not any("one after another" in each for each in row["warnings"])


@pytest.mark.slow
@pytest.mark.all_cores
def test_ranks_that_a_script_spawns_on_a_fixed_port_count_a_features_events(offline):
    offline.write({"train.py": train(ON_PORT[1], before=ON_PORT[0])})
    result = offline.run("run", "--feature", "module_hooks", "--threshold", "500%", "--", "python", "train.py")
    assert (result.code, result.rows["command/train/module_hooks/cpu/active"]["events"] > 0) == (0, True), result


@pytest.mark.slow
def test_a_rank_that_fails_is_named_with_its_error(offline):
    offline.write({"train.py": train(ON_PORT[1], before=ON_PORT[0], each_step="rank and step == 3 and {}['lost']")})
    result = offline.run("run", "--", "python", "train.py")
    assert (result.code, "KeyError: 'lost'" in result.out) == (3, True), result


def test_copies_that_want_one_port_and_one_lock_are_measured_side_by_side(project):
    takes = (
        "import fcntl, socket; server = socket.create_server(('127.0.0.1', 18_437)); "
        "socket.create_connection(('127.0.0.1', 18_437)); server.accept(); "
        "lock = open('run.lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"
    )
    project.write({"train.py": train(before=takes)})
    result, row = gate(project, "python", "train.py", train=train(before=takes, each_step="extra()"))
    assert (result.code, row["warnings"]) == (1, []), result


@pytest.mark.slow
def test_copies_that_lock_a_shared_file_run_one_after_another(project):
    takes = "import fcntl; lock = open(os.environ['XDG_CACHE_HOME'] + '/one', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"
    project.write({"train.py": train(before=takes)})
    result, row = gate(project, "python", "train.py", train=train(before=takes, each_step="extra()"))
    assert (result.code, any("one after another" in each for each in row["warnings"])) == (1, True), result


@pytest.mark.all_cores
def test_a_program_has_its_own_variables_cores_and_threads(project):
    sees = "print('sees', torch.get_num_threads(), len(os.sched_getaffinity(0)), os.environ.get('OMP_NUM_THREADS'))"
    suite = """
        cases:
          - {name: usual, command: python sees.py}
          - {name: own, command: python own.py}
          - {name: given, command: OMP_NUM_THREADS=1 python sees.py}
          - {name: pinned, command: python sees.py, cores: 1}
    """
    files = {
        "sees.py": f"import os, torch\n{sees}",
        "own.py": "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport sees",
    }
    reasons = project.write(files | {"suite.yaml": suite}).run("run", "suite.yaml").column("reason")
    by_hand = subprocess.check_output([sys.executable, "sees.py"], text=True).strip()
    limited = f"sees 1 {len(os.sched_getaffinity(0))} 1"
    assert [each.splitlines()[0] for each in reasons.values()] == [by_hand, limited, limited, "sees 1 1 1"]


SPLIT = "optimizers = [torch.optim.SGD([each], lr=0) for each in model.parameters()]"
IN_HOOKS = f"{SPLIT}\n    [p.register_post_accumulate_grad_hook(lambda _, o=o: o.step()) for p, o in zip(model.parameters(), optimizers)]; optimizers = []"  # noqa: E501
SKIPPING = (
    "scaler = torch.amp.GradScaler('cpu'); usual = optimizers[0]; optimizers = []",
    "scaler.scale(model.weight.sum() * (1 if step % 4 == 0 else float('inf'))).backward(); scaler.step(usual); "
    "scaler.update(1.0); usual.zero_grad()",
)


@pytest.mark.slow
def test_a_step_is_an_iteration_however_the_optimizers_are_called(project):
    counting = "import logging; logging.getLogger('loop').debug('turn')"
    programs = {
        "split": train(set_up=SPLIT, each_step=counting),
        "hooks": train(set_up=IN_HOOKS, each_step=counting),
        "skipping": train(set_up=SKIPPING[0], each_step=f"{SKIPPING[1]}; {counting}"),
        "accumulating": train(set_up="every = 3", each_step=counting),
    }
    cases = "".join(f"- {{name: {name}, command: python {name}.py, features: turns}}\n" for name in programs)
    suite = "features:\n  turns: {active: {log: {loop: DEBUG}}, events: {log: loop}}\ncases:\n" + cases
    project.write({f"{name}.py": text for name, text in programs.items()} | {"suite.yaml": suite})
    result = project.run("run", "suite.yaml", "--threshold", "500%")
    found = {row["case"]: (row["events"], row["samples"]["head"]) for row in result.rows.values()}
    assert found == {"split": (1, 4), "hooks": (1, 4), "skipping": (1, 4), "accumulating": (3, 12)}, result


@pytest.mark.parametrize(
    ("base", "head", "samples", "code"),
    [
        ({"set_up": "every = 8"}, {"each_step": "sum(range(100_000))"}, (32, 4), 1),
        ({"each_step": "extra()"}, {"set_up": "batch = 32", "each_step": "extra()"}, (4, 32), 0),
        pytest.param(
            {},
            {"each_step": "model(torch.ones(4, 8)).sum().backward(); model.zero_grad(); extra()"},
            (4, 4),
            1,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_sides_are_compared_sample_for_sample(project, base, head, samples, code):
    project.write({"train.py": train(**base)})
    result, row = gate(project, "python", "train.py", train=train(**head))
    assert (tuple(row["samples"].values()), result.code, row["change"]["ratio"] > 1) == (samples, code, bool(code)), (
        result
    )
    assert ("sample for sample" in result.out) == (samples[0] != samples[1])


@pytest.mark.slow
def test_a_program_with_no_optimizer_steps_at_its_model(project):
    script = """
        import torch
        class Scorer(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(8, 8)
            def forward(self, x):
                sum(range(50_000))
                return self.layer(x)
        model = Scorer()
        for _ in range(1500):
            model(torch.ones(2, 8))
    """
    project.write({"score.py": script})
    result, row = gate(project, "python", "score.py", score=script.replace("50_000", "200_000"))
    assert (result.code, row["causes"][0]["name"].rpartition(".")[2]) == (1, "forward"), result
    assert "a step is one call of Scorer" in result.out


@pytest.mark.slow
@pytest.mark.parametrize(("start", "seconds"), [(["python"], 0.5), (["env", "python"], 8)])
def test_a_program_with_too_few_steps_is_timed_whole(project, start, seconds):
    short = "import time, torch\nfor _ in range(2):\n    torch.nn.Linear(8, 8)(torch.ones(8))\n"
    project.write({"train.py": short})
    result, row = gate(project, *start, "train.py", train=short + f"time.sleep({seconds})")
    assert (result.code, row["verdict"], "timed whole" in result.out) == (1, "slower", True), result


@pytest.mark.slow
def test_a_command_that_cannot_be_stepped_gets_its_output_and_the_fix(project):
    suite = """
        cases:
          - {name: resumed, command: python resumed.py}
          - {name: shell, command: echo hello}
          - {name: missing, command: trian --fast}
          - {name: fails, command: [sh, -c, "echo no data; exit 7"]}
          - {name: named, command: env python train.py, step: extar}
    """
    resumed = train(set_up="print('restored'); return")
    project.write({"suite.yaml": suite, "resumed.py": resumed, "train.py": train().replace("10**6", "3")})
    result = project.run("run", "suite.yaml")
    reasons = {row["case"]: row["reason"] for row in result.rows.values()}
    assert result.code == 3
    assert reasons["resumed"].startswith("restored\n")
    assert "as when it resumes from a finished checkpoint" in reasons["resumed"]
    assert reasons["shell"].startswith("hello\n'echo' started no Python")
    assert reasons["missing"].startswith("'trian' cannot be started")
    assert reasons["fails"] == "no data\n'sh' exited with 7"
    assert "did you mean 'extra'?" in reasons["named"]


@pytest.mark.slow
def test_init_writes_a_suite_for_a_command_and_python_takes_one(project):
    project.write({"train.py": train()}).commit()
    assert project.run("init", "--", "python", "train.py", "a b", "${x}").code == 0
    assert "python train.py 'a b' '${x}'" in (project.root / "torchtare.bench/suite.yaml").read_text().replace(
        "''", "'"
    )
    assert "/train/cpu/plain" in project.run("list").out
    assert (project.root / ".github/workflows/torchtare.yml").exists()
    result = torchtare.run(command="python train.py", horizon=0, cores=1, quiet=True)
    assert [(row.id, row.status) for row in result.rows] == [("command/train/cpu/plain", "ok")]


@pytest.mark.slow
def test_a_program_that_takes_the_gpu_gets_a_row_there_also_if_it_replays_its_step(project):
    script = """
        import simulator, torch
        optimizer, graph = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0), torch.cuda.CUDAGraph()
        simulator.launch(0)
        graph.capture_begin()
        simulator.launch(0.004)
        optimizer.step()
        graph.capture_end()
        while True:
            graph.replay()
    """
    project.write({"train.py": script})
    card = project.root.parent / "card"
    result = on_the_simulated_gpu(project, "run", "--writable", card, "--", "python", "train.py")
    assert result.rows["command/train/cuda/plain"]["seconds"] == pytest.approx(0.004, rel=0.5), result
