"""A program that takes the GPU by itself. With `--graph`, it captures its whole step and replays that."""

import importlib
import itertools
import os
import sys

import torch

_CYCLES = 8_000_000


def main() -> None:
    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl")
    cycles, model = round(_CYCLES * importlib.import_module("amount").WORK), torch.nn.Linear(64, 64, device="cuda")
    inputs, optimizer = torch.ones(32, 64, device="cuda"), torch.optim.SGD(model.parameters(), lr=1e-6)
    scaler = torch.amp.GradScaler(init_scale=2.0**40, enabled="--graph" not in sys.argv)

    def step() -> None:
        torch.cuda._sleep(cycles)
        with torch.autocast("cuda", enabled=scaler.is_enabled()):
            loss = model(inputs).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    if "--graph" in sys.argv:
        with torch.cuda.stream(torch.cuda.Stream()):
            step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
    for _ in itertools.count():
        graph.replay() if "--graph" in sys.argv else step()


if __name__ == "__main__":
    main()
