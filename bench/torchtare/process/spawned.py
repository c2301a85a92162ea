"""Starts a worker as an interpreter of its own, where a fork will not do."""

from multiprocessing.connection import Connection
from pathlib import Path

from torchtare.process.parents import Parent


class Spawned:
    """Stands in for the parent of one worker. The process imports torch as a parent does, and then is the worker."""

    alive = True
    """No other process can die and take the worker with it."""

    def __init__(self, process: Parent) -> None:
        self._process = process

    def fork(self, log: Path, stacks: Path, cores: list[int], preload: list[str]) -> tuple[int, Connection]:
        return self._process.become_a_worker(log, stacks, cores)

    def preload(self, modules: list[str]) -> None:
        pass

    def wait_until_ready(self) -> None:
        pass

    def check_for_stop(self) -> None:
        self._process.check_for_stop()

    def exit_code(self, pid: int) -> int:
        return self._process.own_exit_code()

    def release(self, pid: int) -> None:
        self._process.close()
