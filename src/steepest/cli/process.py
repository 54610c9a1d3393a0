"""Ending the command's process well: no part of a file left behind, and no cut output taken for whole."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

# What a job's manager and a closed terminal send. Windows has only the first.
ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Shells report a process that signal N ended as this plus N.
SIGNAL_EXIT = 128


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Leave through an exception, so that drafts are removed. A signal that ``nohup`` ignores stays so."""
    allowed = threading.current_thread() is threading.main_thread()
    taken = [number for number in ENDING_SIGNALS if allowed and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, lambda number, _: sys.exit(SIGNAL_EXIT + number))
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def whole_output() -> Iterator[None]:
    """Standard output in UTF-8, whatever the system's code page, and an OSError unless all of it arrives."""
    stream = sys.stdout
    if isinstance(getattr(stream, "buffer", None), io.FileIO):
        # With PYTHONUNBUFFERED, a write that is cut short raises nothing.
        stream = open(stream.fileno(), "w", buffering=1, closefd=False)  # noqa: SIM115
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(encoding="utf-8")
    try:
        with redirect_stdout(stream):
            yield
    finally:
        try:
            stream.flush()
        except OSError:
            # Or Python would try again as it exits, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            raise
