"""The command as a process: on a terminal, in a pipe, and interrupted."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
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


@pytest.fixture
def model(steepest):
    Path("rows.csv").write_bytes(b"x,y\n" + ROWS * 2)
    assert steepest("fit", "rows.csv", "--target", "y", "--save", "model.npz").code == 0
    return "model.npz"


def limited(name, most):
    import resource

    return lambda: resource.setrlimit(getattr(resource, name), (most, most))


@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize("command", [["predict", "model.npz", "rows.csv"], ["show", "model.npz"]], ids=str)
def test_output_that_is_cut_short_is_an_error(model, command, unbuffered):
    with open("out", "wb") as file:
        run = subprocess.run(
            [*COMMAND, *command],
            stdout=file,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=limited("RLIMIT_FSIZE", 200),
        )
    assert (run.returncode, run.stderr) == (2, b"Error: [Errno 27] File too large\n")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_sigterm_leaves_no_part_of_a_file(model, tmp_path, output):
    script = (
        "import os, signal, sys, steepest.cli;"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM); steepest.cli.main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, "predict", model, "rows.csv", "--output", output]
    run = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert run.returncode == 128 + signal.SIGTERM
    assert sorted(os.listdir()) == [model, "rows.csv"]


def test_the_output_cannot_be_the_file_on_standard_input(steepest, model, monkeypatch):
    with open("rows.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        run = steepest("predict", model, "-", "--output", "rows.csv")
    assert (run.code, "already an input" in run.err) == (2, True)
    assert Path("rows.csv").read_bytes().startswith(b"x,y\n")


def test_a_terminal_gets_escape_codes_as_text(steepest):
    Path("rows.csv").write_text("x,y\n" + "1,a\x1b[2J\n2,b\x9b0m\n2,a\x1b[2J\n1,b\x9b0m\n1,a\x1b[2J\n" * 3)
    steepest("fit", "rows.csv", "--target", "y", "--save", "model.npz")
    screen, terminal = os.openpty()
    subprocess.run([*COMMAND, "predict", "model.npz", "rows.csv"], stdout=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert r"probability_b\x9b0m" in shown and "\na\\x1b[2J," in shown
    for text in shown, steepest("show", "model.npz").out, steepest("show", "model.npz", "--json").out:
        assert not {"\x1b", "\x9b"} & set(text)


@pytest.mark.parametrize("options", [[], ["--model", "network", "--layers", "2", "--max-iter", "1"]], ids=str)
def test_file_handles_do_not_grow_with_columns_or_blocks(tmp_path, options):
    cells = np.random.default_rng(0).normal(size=(3000, 120))
    np.savetxt(tmp_path / "wide.csv", cells, "%.4f", ",")
    run = subprocess.run(
        [*COMMAND, "fit", "wide.csv", "--target", "1", "--memory", "1MB", "--holdout", "none", *options],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=limited("RLIMIT_NOFILE", 48),
    )
    assert b"on 3,000 rows" in run.stdout, run.stderr


def test_a_formula_is_no_file_pattern_on_windows(steepest, monkeypatch):
    asked = {}
    monkeypatch.setattr("steepest.cli.app.app", lambda *_, **options: sys.exit(asked.update(options)))
    steepest("minimize", "x*y")
    assert asked["windows_expand_args"] is False
