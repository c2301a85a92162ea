"""Reduces a process's slices to its mean time per step, without the machine's own stalls."""

from torchtare.model.samples import Process, Slice


def cost(piece: Slice) -> int:
    """The nanoseconds that the slice would have taken with the core to itself."""
    usage = piece.usage
    if usage is None:
        return piece.wall
    busy = min(piece.wall, usage.process_cpu)
    if usage.waits == 0:
        # It never slept or blocked, so any other time went to a stranger or to the hypervisor.
        return busy
    # Queueing behind the worker's own threads is a real cost. Queueing behind anyone else is not.
    own_threads = usage.process_cpu - usage.thread_cpu
    return max(busy, piece.wall - max(0, usage.queued - own_threads))


def seconds_per_step(process: Process) -> float:
    """From summed times: a median would lose a flush or a collection that comes once in many steps."""
    return sum(map(cost, process.slices)) / process.steps / 1e9
