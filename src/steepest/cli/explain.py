"""The ``explain`` command: a formula's descent in pictures."""

from pathlib import Path
from typing import Annotated

import typer

from steepest.cli.optimize import SubjectTo, parse_bounds, parse_start
from steepest.cli.terminal import NO_SUCCESS, tell


def explain(
    formula: Annotated[str, typer.Argument(help='Arithmetic in named variables, such as "x^2 + 10*y^2".')],
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    start: Annotated[str | None, typer.Option(help="Where to start, such as x=3,y=1.")] = None,
    bounds: Annotated[str | None, typer.Option(help="Limits on the variables, such as x=-1:1,y=0:.")] = None,
    subject_to: SubjectTo = None,
    window: Annotated[str | None, typer.Option(help="The ranges to draw, such as x=-2:2,y=-1:3.")] = None,
    maximize: Annotated[bool, typer.Option("--maximize", help="Climb to a maximum instead.")] = False,
    method: Annotated[str, typer.Option(help="The method, as for minimize.")] = "auto",
    learning_rate: Annotated[float | None, typer.Option(help="A fixed rate for a named method.")] = None,
    max_iter: Annotated[int | None, typer.Option(help="The most steps to take.")] = None,
    language: Annotated[str, typer.Option(help="The language of the page: en or zh.")] = "en",
) -> None:
    """Draw the descent on a formula, as one HTML page that works offline."""
    from steepest.report.explain import explain

    report = explain(
        formula,
        parse_start(start) if start else None,
        language=language,
        maximize=maximize,
        window=parse_bounds(window) if window else None,
        bounds=parse_bounds(bounds) if bounds else None,
        constraints=subject_to,
        method=method,
        learning_rate=learning_rate,
        max_iter=max_iter,
    )
    report.save(output)
    print(report.summary.message)
    tell(f"Wrote {output}.")
    raise typer.Exit(0 if report.summary.success else NO_SUCCESS)
