"""Sets a logger's level, and listens to it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from torchtare.model.traces import Entry


@contextmanager
def at_level(name: str, level: int) -> Iterator[None]:
    """Sets the logger's level.

    A logger with no handler is given one for standard error, because formatting and writing are most of a line's cost.
    """
    logger = logging.getLogger(name)
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(level)
        if not _is_written(logger):
            stack.enter_context(attached(logger, logging.StreamHandler()))
        yield


@contextmanager
def attached(logger: logging.Logger, handler: logging.Handler) -> Iterator[None]:
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class Listener(logging.Handler):
    def __init__(self, on_record: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._on_record = on_record

    def emit(self, record: logging.LogRecord) -> None:
        self._on_record(record)


def entry(record: logging.LogRecord) -> Entry:
    return Entry(record.getMessage(), round(record.created * 1e9))


def _is_written(logger: logging.Logger) -> bool:
    if any(not isinstance(handler, logging.NullHandler) for handler in logger.handlers):
        return True
    return logger.propagate and logger.parent is not None and _is_written(logger.parent)
