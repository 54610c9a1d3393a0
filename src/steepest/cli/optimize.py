"""``steepest minimize`` and ``steepest maximize``."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from steepest.cli.terminal import NO_SUCCESS, print_json, tell

if TYPE_CHECKING:
    from steepest.functions.api.result import Optimum

SubjectTo = Annotated[
    list[str] | None, Option(help='A constraint, such as "x + 2*y <= 8". Repeat it for more.')
]


def command(maximize: bool) -> Callable[..., None]:
    """The two commands differ only in their sign."""

    def run(
        formula: Annotated[str, Argument(help='Arithmetic in quotes, such as "x^2 + 10*y^2".')],
        start: Annotated[
            str | None, Option(help="Such as x=3,y=1. By default 0, or the middle of the bounds.")
        ] = None,
        bounds: Annotated[str | None, Option(help="Such as x=-1:1,y=0: (y has no upper bound).")] = None,
        subject_to: SubjectTo = None,
        every: Annotated[bool, Option("--all", help="Search the bounds from many starts.")] = False,
        starts: Annotated[int | None, Option(help="How many starts --all uses.")] = None,
        seed: Annotated[int, Option(min=0, help="The seed of those starts.")] = 0,
        method: Annotated[
            str, Option(help="auto, gradient, normalized, momentum, nesterov, adam, cg, bfgs or lbfgs.")
        ] = "auto",
        learning_rate: Annotated[float | None, Option(help="A fixed step, as in a textbook.")] = None,
        max_iter: Annotated[int | None, Option(help="The most steps to take.")] = None,
        tol: Annotated[float | None, Option(help="The share of the way that may be left.")] = None,
        trace: Annotated[bool, Option("--trace", help="Print every step.")] = False,
        as_json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False,
        report: Annotated[Path | None, Option(help="Write a page that explains the run.")] = None,
        language: Annotated[str, Option(help="The report's language: en or zh.")] = "en",
    ) -> None:
        from steepest.functions.api import minima
        from steepest.functions.api import minimize as optimize

        if report:
            from steepest.report.words import Words

            Words(language)
        box = parse_bounds(bounds) if bounds else None
        options: dict[str, Any] = {"method": method, "learning_rate": learning_rate, "max_iter": max_iter}
        options |= {"constraints": subject_to, "tol": tol, "trace": trace or bool(report)}
        if every:
            if start or not box:
                raise ValueError("--all chooses its own starts: give --bounds, and no --start.")
            find = minima.find_maxima if maximize else minima.find_minima
            with warnings.catch_warnings(record=True) as remarks:
                results = find(formula, box, starts=starts, seed=seed, **options)
            for remark in remarks:
                tell(str(remark.message))
        elif starts is not None:
            raise ValueError("--starts is the number of starts for --all. One start is given by --start.")
        else:
            solve = optimize.maximize if maximize else optimize.minimize
            results = [solve(formula, parse_start(start) if start else None, bounds=box, **options)]
        if as_json:
            records = [record(result, trace) for result in results]
            print_json(records if every else records[0])
        elif results:
            print("\n\n".join("\n".join(lines(result, trace)) for result in results))
        if report and results:
            from steepest.report.explain import explain

            explain(results[0], language=language).save(report)
            tell(f"Wrote {report}.")
        if not (results and results[0].success):
            raise typer.Exit(NO_SUCCESS)

    run.__name__ = "maximize" if maximize else "minimize"
    run.__doc__ = (
        f"Find a local {'maximum' if maximize else 'minimum'} of a formula, or with --all, each one."
    )
    return run


minimize, maximize = command(maximize=False), command(maximize=True)


def parse_start(text: str) -> dict[str, float]:
    """
    >>> parse_start("x=3, y=-1e-2")
    {'x': 3.0, 'y': -0.01}
    """
    usage = "--start takes name=number for each variable, such as x=3,y=1"
    return {name: number(value, usage) for name, value in assignments(text, usage).items()}


def parse_bounds(text: str) -> dict[str, tuple[float, float]]:
    """
    >>> parse_bounds("x=-1:1,y=0:")
    {'x': (-1.0, 1.0), 'y': (0.0, inf)}
    """
    usage = "--bounds takes name=lower:upper, such as x=-1:1,y=0: (y has no upper bound)"
    bounds = {}
    for name, value in assignments(text, usage).items():
        lower, colon, upper = value.partition(":")
        if not colon:
            raise ValueError(f"{usage}; got {value!r} for {name}.")
        bounds[name] = number(lower.strip() or "-inf", usage), number(upper.strip() or "inf", usage)
    return bounds


def assignments(text: str, usage: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in text.split(","):
        name, equals, value = map(str.strip, item.partition("="))
        if not (name and equals) or name in found:
            raise ValueError(f"{usage}; got {item!r}{' twice' * (name in found)}.")
        found[name] = value
    return found


def number(text: str, usage: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise ValueError(f"{usage}; {text!r} is not a number.") from None


def lines(result: "Optimum", trace: bool) -> Iterator[str]:
    if trace and result.trace:
        yield f"{'step':>6}" + "".join(f"{name:>17}" for name in (*result.x, "f"))
        for step, (x, value) in enumerate(zip(result.trace.x, result.trace.fun, strict=True)):
            yield f"{step:>6}" + "".join(f"{cell:>17.9g}" for cell in (*x, value))
    yield result.message.replace("learning_rate=", "--learning-rate ").replace("max_iter", "--max-iter")
    width = max(map(len, result.x))
    for name, value in result.x.items():
        yield f"  {name:<{width}} = {value:.7g}"
    for row in getattr(result, "constraints", ()):
        state = "binds" if row.binding else f"slack {row.slack:.7g}"
        yield f"  {row.name}: {state}" + f", multiplier {row.multiplier:.7g}" * (
            row.binding and result.success
        )
    effort = f"steps: {result.nit}, values: {result.nfev}, gradients: {result.njev}"
    yield f"  (starts that led here: {len(result.starts)})" if result.starts else f"  ({effort})"


def record(result: "Optimum", trace: bool) -> dict[str, Any]:
    names = ("x", "fun", "jac", "success", "message", "variables", "advised_rate", "nit", "nfev", "njev")
    fields = {"status": result.status.value} | {name: result[name] for name in names}
    if result.task.constraints:
        fields["constraints"] = [row._asdict() for row in result["constraints"]]
        fields |= {name: result[name] for name in ("violation", "bound_multipliers")}
    if result.starts:
        fields["starts"] = result.starts
    if trace:
        fields["trace"] = {name: column.tolist() for name, column in vars(result.trace).items()}
    return fields
