"""Each built-in feature on torch's real code: it passes the proofs, with its exact count, and can be traced."""

import pkgutil

import pytest

import torchtare
from torchtare.commands import planning
from torchtare.engine import traces
from torchtare.engine.context import Deadline, RunContext
from torchtare.engine.proofs import verify
from torchtare.process.pool import open_pool
from torchtare.spec.catalogue import BUILTIN
from torchtare.spec.loading import Request
from torchtare.worker.loading import signature
from torchtare_features.availability import need

DENSE = {
    "pipeline/interleaved[model=linear]/pipeline_log": (22, "running time_step 2, action 0F0"),
    "ranks/interleaved[model=linear]/pipeline_log": (46, "running time_step"),
    "ranks/fsdp1[model=linear]/fsdp_prefetch": (12, "_pre_forward_prefetch"),
    "ranks/fsdp2[model=linear]/fsdp_prefetch": (6, "FSDP::forward_prefetch"),
    "three_calls[compiler=eager]/rank_folding": (3, "get_world_size() = 2"),
    "labels[kind=record_function]/record_function": (10, "region"),
    "fast_labels[kind=fast]/record_function_fast": (10, "region"),
    "operators/profiler": (10, "aten::mul"),
    "operators/profiler_shapes": (10, "aten::mul"),
    "operators/profiler_memory": (10, "[memory]"),
    "operators/profiler_stack": (10, "catalogue_workloads.py"),
    "operators/profiler_sampled": (0.1, "aten::mul"),
    "operators/execution_trace": (10, "aten::mul"),
    "operators/flop_counter": (10, "aten::mul"),
    "gradients/anomaly_detection": (11, "NegBackward0"),
    "modules/module_hooks": (10, "Identity"),
    "operators/dispatch_mode": (10, "aten.mul.Tensor"),
    "operators/python_dispatcher": (20, "aten.mul.Tensor [CPU]"),
    "operators/debug_mode": (10, "aten::mul"),
    "structured_record/torch_trace": (1, "artifact"),
    "waits[kind=wait_counter]/wait_counter": (10, "region"),
    "compiled_call/compile_markers": (2, "Pregraph bytecode"),
}

QUICK = ("record_function", "profiler", "dispatch_mode", "module_hooks", "anomaly_detection", "wait_counter")


@pytest.fixture(scope="module")
def planned():
    with open_pool() as pool:
        plan = planning.plan(Request(config="nightly"), None, pool)
        yield plan, RunContext(pool, plan.sides, [], Deadline(600), lanes=1)


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=() if case.endswith(QUICK) else pytest.mark.slow) for case in DENSE]
)
def test_the_dense_case_has_its_count_and_its_trace(planned, case):
    plan, context = planned
    [group] = [
        group for group in plan.groups if group.name.id.endswith(f"/{case}/cpu") or group.name.id == f"{case}/cpu"
    ]
    verified = verify(context, group, plan.sides[0])
    assert (verified.problems, verified.silence) == ({}, None)
    assert not [warning for _, warning in verified.warnings if "unverified" in warning]
    counted = verified.witness.early_events if verified.at_compile_time else verified.witness.events_per_step
    events, name = DENSE[case]
    assert counted == pytest.approx(events)
    assert any(name in entry.name for entry in traces.record(verified.setups["active"]).entries)


def test_every_feature_has_two_cases_or_more(planned):
    on_gpus = planning.select(Request(suites=("cuda", "cuda_models"))).groups
    features = [group.name.feature for group in planned[0].groups + on_gpus]
    assert [name for name in BUILTIN if features.count(name) < 2] == []


@pytest.mark.parametrize("name", BUILTIN)
def test_the_table_of_features_agrees_with_the_class(name):
    described = BUILTIN[name]
    found = signature(pkgutil.resolve_name(f"torchtare_features.{described.target}"))
    assert (found.states, found.constructor.parameters) == (described.states, tuple(described.arguments))


@pytest.mark.parametrize("dotted", ["torch.utils._no_such_mode.Mode", "torch.profiler.NoSuchObserver"])
def test_what_this_torch_lacks_is_a_skip_with_the_reason(dotted):
    with pytest.raises(torchtare.Skip, match=f"torch 2.* has no {dotted}"):
        need(dotted)


def test_the_first_step_is_timed_cold_with_caches_of_its_own(project):
    workload = """
        import os, pathlib, time

        def work(device):
            time.sleep(0.3)
            cached = pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])

            def step():
                if not cached.exists():
                    cached.mkdir()
                    time.sleep(0.05)

            return step
    """
    suite = "cases: [{name: a, workload: 'w.py:work', measure: first_step}]"
    result = project.write({"s.yaml": suite, "w.py": workload}).run("run", "s.yaml")
    assert result.code == 0, result
    assert 0.05 <= result.rows["s/a/cpu/plain"]["seconds"] < 0.3
