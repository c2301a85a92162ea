"""On a real GPU. Without one these skip."""

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_a_step_takes_as_long_as_its_kernel_and_not_its_launch(project):
    suite = "cases: [{name: spin, workload: 'w.py:spin', params: {cycles: [2000000, 8000000]}}]"
    workload = "import torch\ndef spin(device, cycles):\n    return lambda: torch.cuda._sleep(cycles)"
    result = project.write({"s.yaml": suite, "w.py": workload}).run("run", "s.yaml", "--device", "cuda")
    assert result.code == 0, result
    short, long = result.column("seconds").values()
    assert long > 2 * short > 0.001


def test_the_builtin_features_fire_on_cuda(project):
    result = project.run(
        "run",
        "dispatch",
        "fsdp",
        "autotuner",
        "--device",
        "cuda",
        "--threshold",
        "1000%",
        "-k",
        "clone",
        "-k",
        "linear",
        "-k",
        "launchers",
    )
    assert result.code == 0, result
    assert set(result.column("status").values()) == {"ok"}
    assert result.rows["fsdp/fsdp1[model=linear]/fsdp_prefetch/cuda/active"]["events"] == 12
