"""Prints the seconds that Triton's own benchmark gives the product. None of our engine runs here."""

import importlib

import torch

from gpu_check import workloads

do_bench = importlib.import_module("triton.testing").do_bench
print(do_bench(workloads.product(torch.device("cuda")), warmup=200, rep=500, return_mode="mean") / 1000)
