"""The command as a process: on a terminal, in a pipe, and interrupted."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")

COMMAND = [sys.executable, "-m", "steepest"]
ROWS = "".join(f"{k % 97}.5,{k % 89}\n" for k in range(1000)).encode()


def test_a_closed_pipe_ends_predict_quietly(steepest):
    Path("few.csv").write_bytes(b"x,y\n" + ROWS)
    Path("many.csv").write_bytes(b"x,y\n" + ROWS * 100)
    steepest("fit", "few.csv", "--target", "y", "--save", "model.npz")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "model.npz", "many.csv"], **pipes) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_leaves_no_scratch_file_and_the_old_model(tmp_path):
    (tmp_path / "model.npz").write_bytes(b"old")
    with subprocess.Popen(
        [*COMMAND, "fit", "-", "--target", "y", "--memory", "1MB", "--save", "model.npz"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        # A test run in the background ignores the signal, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        # Far more than the pipe and the budget hold, so it returns only once rows have been spilt.
        process.stdin.write(b"x,y\n" + ROWS * 200)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.npz": b"old"}


def test_a_terminal_shows_a_bar_and_the_results_stay_apart():
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [*COMMAND, "fit", "-", "--target", "y"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"},
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Reading" not in shown:  # The rows are kept back until the bar is there.
            shown += os.read(screen, 4096) or pytest.fail(shown.decode())
        results = process.communicate(b"x,y\n" + ROWS)[0]
    os.close(screen)
    assert results.startswith(b"Linear regression of y")
    assert b"\x1b" not in results
