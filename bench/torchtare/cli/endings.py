"""Ends a command with the right exit code, and says what went wrong when it ends badly."""

import contextlib
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import click

from torchtare import redaction
from torchtare.api import ending
from torchtare.errors import EXIT_CODES, SetupError, UsageError
from torchtare.report.text import harmless, say

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_KINDS: dict[object, str] = {code: kind for kind, code in EXIT_CODES.items()}


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Turns every way in which the enclosed command can end into one of the documented exit codes."""
    # The variable is removed, so that a torchtare command inside a build or a workload cannot write to the same file.
    api_file = os.environ.pop(ending.VARIABLE, None)
    _escape_unencodable_output()
    redaction.hidden_arguments(sys.argv[1:])  # An error may quote any of them.
    try:
        if sys.platform == "win32":
            raise UsageError("torchtare freezes its workers with signals, which Windows lacks; use WSL")
        _on_ending_signals(_interrupt)
        yield
    except SystemExit as finished:
        _tell_api(api_file, _KINDS.get(finished.code, "error"))
        raise
    except click.ClickException as error:
        if not _tell_api(api_file, "usage", redaction.hide(error.format_message())):
            error.show(shown := io.StringIO())
            say(redaction.hide(shown.getvalue().rstrip()), sys.stderr)
        sys.exit(EXIT_CODES["usage"])
    except UsageError as error:
        _end(api_file, "usage", *error.problems)
    except SetupError as error:
        _end(api_file, "error", str(error))
    except (KeyboardInterrupt, click.Abort):
        _end(api_file, "error", "interrupted")
    except Exception:
        _end(api_file, "error", f"torchtare itself crashed, which is a bug\n{redaction.hide(traceback.format_exc())}")
    finally:
        gc.freeze()  # Without this, Python spends a tenth of a second collecting garbage as it exits.


def finish_undisturbed() -> None:
    """Ignores further interrupts. The remaining work is short, and stopping it would lose results or leave workers."""
    _on_ending_signals(signal.SIG_IGN)


def _escape_unencodable_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _on_ending_signals(handler: "signal._HANDLER") -> None:
    for name in _ENDING_SIGNALS:
        number = getattr(signal, name)
        if name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # Under nohup, SIGHUP stays ignored.
            signal.signal(number, handler)


def _interrupt(number: int, frame: object) -> NoReturn:
    finish_undisturbed()
    raise KeyboardInterrupt


def _end(api_file: str | None, kind: str, *messages: str) -> NoReturn:
    if not _tell_api(api_file, kind, *messages):
        say("\n".join(f"error: {message}" for message in messages), sys.stderr)
    sys.exit(EXIT_CODES[kind])


def _tell_api(api_file: str | None, kind: str, *messages: str) -> bool:
    """Returns whether the Python API has been told. If so, the API shows the messages and the command does not."""
    if not api_file:
        return False
    try:
        ending.write(Path(api_file), ending.Ending(kind, list(map(harmless, messages))))
    except OSError:
        return False
    return True
