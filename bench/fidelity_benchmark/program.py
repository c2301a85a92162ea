"""The plain program: it sets up, warms up, runs its steps and exits. It imports nothing of torchtare.

Its arguments are `base` or `head`, the name of a planted cost or a feature, and the number of steps. Once it is warm
it prints a line and waits for one, so that two programs can start together. It then prints the clock before and after
its steps.
"""

import sys
import time
from contextlib import ExitStack, contextmanager

from fidelity_benchmark import workloads
from fidelity_benchmark.costs import COSTS
from fidelity_benchmark.switches import SWITCHES

_WARM_UP_STEPS = 5


def main(side: str, name: str, steps: str) -> None:
    head = side == "head"
    with ExitStack() as stack:
        if name in COSTS:
            workload = contextmanager(workloads.products)(COSTS[name].step, name if head else "")
        else:
            # The baseline of `record_function` is the program without its labels.
            workload = contextmanager(workloads.training)(labelled=head or name != "record_function")
            if head:
                stack.enter_context(SWITCHES[name]())
        step = stack.enter_context(workload)
        for _ in range(_WARM_UP_STEPS):
            step()
        print("warm", flush=True)
        input()
        start = time.monotonic()
        for _ in range(int(steps)):
            step()
        print(start, time.monotonic(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
