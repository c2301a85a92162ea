"""Keeps CUDA from starting in a parent, since no fork of it could then use the GPU."""

import contextlib
import importlib
import os
import sys

import torch


def import_what_leaves_cuda_alone(modules: list[str]) -> None:
    """A module that starts CUDA is left to each worker, and so is one that imports it."""
    while modules := [each for each in modules if each not in sys.modules]:
        harmless = _count_harmless(modules)
        for module in modules[:harmless]:
            _import(module)
        modules = modules[harmless + 1 :]


def _count_harmless(modules: list[str]) -> int:
    """Returns how many of the first modules can be imported. A fork tries them, since CUDA cannot be stopped."""
    if not torch.backends.cuda.is_built():
        return len(modules)
    ours, theirs = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            has_gpu, asked = torch.cuda.is_available(), []
            # Counting the devices starts the driver too, unless NVML does the counting.
            count = torch._C._cuda_getDeviceCount
            torch._C._cuda_getDeviceCount = lambda: asked.append(True) or count()  # type: ignore[func-returns-value]
            for module in modules:
                if has_gpu:
                    _import(module)
                if asked or torch.cuda.is_initialized():
                    break
                os.write(theirs, b".")
        finally:
            os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as marks:
        harmless = len(marks.read())
    os.waitpid(pid, 0)
    return harmless


def _import(module: str) -> None:
    """Some entries of sys.modules cannot be imported by name. A worker that needs one makes it again."""
    with contextlib.suppress(Exception):
        importlib.import_module(module)
