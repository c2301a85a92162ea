"""Operators' calls and own times, against torch's table of the same profile."""

from types import SimpleNamespace

import pytest
import torch
from torch._C._autograd import DeviceType

from torchtare.taps.operators import shares

STEPS = 3


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")),
    ],
)
def test_they_are_those_of_key_averages(device):
    model = torch.nn.TransformerEncoderLayer(16, 2, 32, device=device)
    optimizer, x = torch.optim.SGD(model.parameters(), lr=0.01), torch.ones(4, 2, 16, device=device)
    with torch.autograd.profiler.profile(use_kineto=True, use_device=None if device == "cpu" else device) as ran:
        for step in range(STEPS):
            with torch.profiler.record_function(f"ProfilerStep#{step}"):
                model(x).sum().backward()
                optimizer.step()
            with torch.profiler.record_function("twice"), torch.profiler.record_function("twice"):
                x.std()
    table = [each for each in ran.key_averages() if each.device_type == DeviceType.CPU]
    got = shares(ran.kineto_results.events(), STEPS)

    assert {"aten::addmm", "AddmmBackward0", "twice", "ProfilerStep*"} <= {spot.name for spot in got}
    if device == "cuda":  # Some releases of torch credit a kernel to CUPTI's own events too.
        table = [each for each in table if each.key.startswith("aten::")]
        got = {spot: share for spot, share in got.items() if spot.name.startswith("aten::")}
    assert {(spot.name, spot.kind == "label"): share.calls * STEPS for spot, share in got.items()} == pytest.approx(
        {(each.key, each.is_user_annotation): each.count for each in table}
    )
    assert {spot.name: share.own * STEPS * 1e6 for spot, share in got.items()} == pytest.approx(
        {each.key: each.self_cpu_time_total + each.self_device_time_total for each in table}, abs=0.01
    )


def event(name, start, took, *, number=0, link=0, threads=(1, 1), device=DeviceType.CPU, hidden=False):
    answers = {
        "name": name,
        "start_ns": start,
        "duration_ns": took,
        "correlation_id": number,
        "linked_correlation_id": link,
        "start_thread_id": threads[0],
        "end_thread_id": threads[1],
        "device_type": device,
        "is_hidden_event": hidden,
        "is_user_annotation": False,
        "is_async": False,
    }
    return SimpleNamespace(**{key: lambda value=value: value for key, value in answers.items()})


def nanoseconds(*events):
    return {spot.name: round(share.own * 1e9) for spot, share in shares(events, 1).items()}


def test_a_kernel_counts_for_its_operator_and_its_launch_for_itself():
    assert nanoseconds(
        event("gemm", 500, 9000, number=70, link=2, device=DeviceType.CUDA),
        event("stray", 500, 9000, number=71, device=DeviceType.CUDA),
        event("cudaLaunchKernel", 30, 20, number=70, link=2, threads=(4711, 4711)),
        event("aten::matmul", 0, 100, number=1),
        event("aten::mm", 10, 70, number=2),
    ) == {"aten::matmul": 30, "aten::mm": 9050, "cudaLaunchKernel": 20, "stray": 9000}


def test_neither_an_event_of_cuptis_own_nor_a_launch_with_the_same_number_takes_an_operators_kernel():
    assert nanoseconds(
        event("cuLaunchKernel", 0, 5, number=2),
        event("triton_add", 400, 700, number=2, device=DeviceType.CUDA),
        event("aten::mm", 10, 70, number=2),
        event("Activity Buffer Request", 20, 30, number=2),
        event("gemm", 500, 9000, number=70, link=2, device=DeviceType.CUDA),
    ) == {"aten::mm": 9040, "Activity Buffer Request": 30, "cuLaunchKernel": 5, "triton_add": 700}


def test_only_what_ran_inside_a_call_in_its_thread_is_taken_out_of_it():
    assert nanoseconds(
        event("outer", 0, 100, number=1),
        event("beside", 10, 50, number=2, threads=(2, 2)),
        event("handed on", 10, 50, number=3, threads=(1, 2)),
        event("hidden", 20, 10, number=4, hidden=True),
        event("overlapping", 90, 20, number=5),
    ) == {"outer": 100, "beside": 50, "handed on": 0, "overlapping": 20}
