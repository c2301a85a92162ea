"""The plain program: it sets up, warms up, runs its steps and exits. It imports nothing of torchtare.

Its arguments are `base` or `head`, the name of a planted cost or a feature, and the number of steps. Once it is warm
it prints a line and waits for one, which holds the base's process id, so that two programs can start together. It then
prints the clock before and after its steps, and their number.

The base goes on stepping until the head has run its last exit handler, so that both meet the same machine.
"""

import atexit
import os
import signal
import sys
import time
from contextlib import ExitStack, contextmanager

_WARM_UP_STEPS = 5


def main(side: str, name: str, steps: str) -> None:
    head = side == "head"
    may_stop = [True] * head
    signal.signal(signal.SIGUSR1, lambda *_: may_stop.append(True))
    if head:  # The first handler to be registered is the last to run, so this comes before torch is imported.
        atexit.register(lambda: os.kill(base, signal.SIGUSR1))
    from fidelity_benchmark import workloads
    from fidelity_benchmark.costs import COSTS
    from fidelity_benchmark.switches import SWITCHES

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
        base = int(input())
        done, wanted, start = 0, int(steps), time.monotonic()
        while done < wanted or not may_stop:
            step()
            done += 1
        print(start, time.monotonic(), done, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
