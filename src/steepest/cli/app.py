"""The commands, and how errors become messages and exit codes."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from steepest import __version__
from steepest.cli.explain import explain
from steepest.cli.fit import fit
from steepest.cli.optimize import maximize, minimize
from steepest.cli.predict import predict
from steepest.cli.process import exit_on_signals, whole_output
from steepest.cli.show import show
from steepest.cli.terminal import BAD_INPUT, NO_SUCCESS, tell

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (fit, predict, show):
    app.command()(command)
for formula_command in (minimize, maximize, explain):
    # A formula may start with a minus sign.
    app.command(context_settings={"ignore_unknown_options": True})(formula_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steepest {__version__}")
        raise typer.Exit


@app.callback()
def steepest(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Fit models to tables, and find the minima and maxima of formulas, with nothing to tune."""


def main(arguments: list[str] | None = None) -> None:
    # Imports and wide tables make many small objects and few cycles, so collecting often only costs time.
    gc.set_threshold(100_000)
    # And taking the libraries apart at the end would be a sixth of a small fit's time.
    atexit.register(gc.freeze)
    try:
        with exit_on_signals(), whole_output():
            # On Windows, Typer would take the formula x*y for a pattern of files. We expand our own.
            app(arguments, prog_name="steepest", windows_expand_args=False)
    except MemoryError:
        tell("Error: out of memory. For a table, give a smaller --memory.")
        sys.exit(BAD_INPUT)
    except BrokenPipeError:
        sys.exit(NO_SUCCESS)
    except OSError as error:
        tell(
            f"Error: {os.fsdecode(error.filename)}: {error.strerror}."
            if error.filename
            else f"Error: {error}"
        )
        sys.exit(BAD_INPUT)
    except ValueError as error:
        tell(f"Error: {error}")
        sys.exit(BAD_INPUT)
