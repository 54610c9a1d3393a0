"""``steepest fit``."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from steepest.cli import files
from steepest.cli.terminal import NO_SUCCESS, progress_bar, tell

Model = Literal[
    "auto", "linear", "logistic", "ridge", "lasso", "elastic-net", "network",
    "poisson", "gamma", "tweedie", "binomial", "huber", "quantile",
]  # fmt: skip
MODEL_HELP = f"By default linear or logistic, as fits the target. One of {', '.join(get_args(Model)[1:])}."
CURVE_OPTIONS = ("start", "bounds", "fixed", "sigma", "loss", "derive", "profile")


def _flag(panel: str, name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=panel)


def _option(panel: str, text: str, metavar: str | None = None, **more: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False, rich_help_panel=panel, **more)


def _columns(text: str, metavar: str = "A,B") -> Any:
    return _option("Columns", text, metavar)


def fit(
    file: files.Files,
    target: Annotated[str, _columns("The column to predict.", "COLUMN")],
    columns: Annotated[list[str] | None, _columns("Predict from only these.")] = None,
    drop: Annotated[list[str] | None, _columns("Leave these out.")] = None,
    categorical: Annotated[list[str] | None, _columns("Numbers that are codes, the target included.")] = None,
    reference: Annotated[list[str] | None, _columns("The level to compare with.", "COLUMN=LEVEL")] = None,
    weights: Annotated[str | None, _columns("How much each row counts.", "COLUMN")] = None,
    counts: Annotated[
        bool, _flag("Columns", "--counts", "The weights are numbers of repeated rows.")
    ] = False,
    exposure: Annotated[
        str | None, _columns("What the target is a rate of, such as years.", "COLUMN")
    ] = None,
    cluster: Annotated[str | None, _columns("Rows that are alike, for errors and folds.", "COLUMN")] = None,
    model: Annotated[Model, _option("Model", MODEL_HELP, "NAME")] = "auto",
    power: Annotated[float | None, _option("Model", "Tweedie's power; by default 1.5.", "P")] = None,
    quantile: Annotated[float | None, _option("Model", "The quantile to fit; by default 0.5.", "Q")] = None,
    epsilon: Annotated[float | None, _option("Model", "Huber's threshold; by default 1.35.", "E")] = None,
    penalty: Annotated[
        str | None,
        _option(
            "Model", "l1, l2 or elastic-net. With no strength, cross-validation chooses.", "KIND[:STRENGTH]"
        ),
    ] = None,
    l1_ratio: Annotated[float | None, _option("Model", "Elastic net's share of L1.", min=0, max=1)] = None,
    layers: Annotated[
        str | None, _option("Model", "A plain network with these hidden widths.", "64,64")
    ] = None,
    robust: Annotated[bool, _flag("Model", "--robust", "Robust standard errors.")] = False,
    method: Annotated[str | None, _option("Model", "A textbook method, such as gradient.", "NAME")] = None,
    learning_rate: Annotated[float | None, _option("Model", "The textbook method's rate.", "RATE")] = None,
    max_iter: Annotated[int | None, _option("Model", "The most steps, or epochs.", "N", min=1)] = None,
    scheduler: Annotated[str | None, _option("Model", "Run the passes on a Dask cluster.", "ADDRESS")] = None,
    curve: Annotated[
        str | None, _option("Curve", "Fit this formula, such as a*exp(-t/tau) + c.", "FORMULA")
    ] = None,
    start: Annotated[str | None, _option("Curve", "By default a start is looked for.", "a=1,tau=2")] = None,
    bounds: Annotated[str | None, _option("Curve", "Either side may be left open.", "tau=0:")] = None,
    fixed: Annotated[str | None, _option("Curve", "Keep parameters at these values.", "c=0")] = None,
    sigma: Annotated[str | None, _option("Curve", "Each row's standard error.", "COLUMN")] = None,
    loss: Annotated[str | None, _option("Curve", "huber, soft_l1, cauchy or arctan.", "KIND:SIZE")] = None,
    derive: Annotated[
        list[str] | None, _option("Curve", "A quantity, with its error. Repeatable.", "NAME=FORMULA")
    ] = None,
    profile: Annotated[bool, _flag("Curve", "--profile", "Add profile intervals.")] = False,
    cv: Annotated[
        int | None, _option("Scoring", "Folds, to score and to choose a strength.", "K", min=2)
    ] = None,
    holdout: Annotated[str | None, _option("Scoring", "Score on 20%, last:20% or none.", "SHARE")] = None,
    test: Annotated[str | None, _option("Scoring", "Score on this file.", "FILE")] = None,
    seed: Annotated[int, _option("Scoring", "For the split and a network's start.", "N", min=0)] = 0,
    save: Annotated[Path | None, _option("Output", "Write the model here.", "FILE")] = None,
    report: Annotated[Path | None, _option("Output", "Write an HTML report here.", "FILE")] = None,
    language: Annotated[Literal["en", "zh"], _option("Output", "The report's language.")] = "en",
    as_json: files.AsJson = False,
    encoding: files.Encoding = None,
    delimiter: files.Delimiter = None,
    decimal: files.Decimal = None,
    header: files.Header = None,
    skip: files.Skip = None,
    dates: files.Dates = None,
    sheet: files.Sheet = None,
    missing: files.Missing = None,
    keep: files.Keep = None,
    memory: files.Memory = None,
) -> None:
    """Fit a model to a table, and score it on rows held out."""
    if not _run(locals()):
        raise typer.Exit(NO_SUCCESS)


def _run(given: dict[str, Any]) -> bool:
    if given["curve"] is not None:
        from steepest.cli.curve import fit_curve

        return fit_curve(given, CURVE_OPTIONS)
    if used := [name for name in CURVE_OPTIONS if given[name]]:
        raise ValueError(f"--{used[0]} is for a curve. Give its formula with --curve.")

    from steepest.cli.choices import Choices
    from steepest.models.tabular import splits, study

    choices = Choices(given)
    files.check_outputs([given["save"], given["report"]], [*given["file"], *filter(None, [given["test"]])])
    essential = [given["target"], *filter(None, [given["weights"], given["exposure"], given["cluster"]])]
    wanted = [*given["columns"], *essential] if given["columns"] else ()
    with files.reading(
        given["file"], given, columns=wanted, drop=given["drop"], categorical=given["categorical"]
    ) as table:
        labelled, target = choices.target(table)
        named = table.names([*(given["columns"] or ()), *(given["categorical"] or ())])
        columns, roles = study.choose_columns(labelled, target, named, table.names(given["columns"] or ()))
        recipe = choices.recipe(table, target, columns)
        splits.check_folds(labelled, target, given["cv"])
        with _test_rows(given, table, target, columns) as test:
            # A network draws a bar of its own, with its loss.
            with progress_bar("Fitting", wanted=not choices.network):
                fitted = recipe.fit(labelled)
            study.record(fitted, table, labelled, target, roles)
            fitted = choices.with_errors(fitted)
            if not given["report"]:
                fitted.rows = None
            with progress_bar("Scoring", wanted=not choices.network) as bar:
                if test is None:
                    plan = splits.plan(labelled, target, choices.holdout, given["cv"], given["seed"], fitted)
                    held_out = study.score_splits(fitted, recipe, plan, bar)
                else:
                    split, curve = splits.Split(labelled, test), bool(given["report"])
                    held_out = study.score_table(fitted, target, split, given["test"], curve)
            _present(fitted, held_out, given)
    return fitted.result.success


def _test_rows(given: dict[str, Any], table: Any, target: Any, inputs: Sequence[str]) -> Any:
    if not given["test"]:
        return nullcontext()
    columns = [*inputs, target.column, *filter(None, [target.exposure])]
    weights = [*filter(None, [target.weights])]
    return files.reading([given["test"]], given, columns=columns, if_present=weights, layout=table.layout)


def _present(fitted: Any, held_out: Any, given: dict[str, Any]) -> None:
    """The model is saved and printed before it is drawn, so that a failure to draw costs nothing else."""
    from steepest.cli.describe import print_model
    from steepest.models.assessment import Assessment

    if given["save"]:
        from steepest.models.storage import save

        save(fitted, given["save"])
        tell(f"Saved the model as {given['save']}.")
    assessment = Assessment.of(fitted, held_out)
    print_model(assessment, given["as_json"])
    if given["report"]:
        from steepest.report.explain import explain

        explain(assessment, language=given["language"]).save(given["report"])
        tell(f"Saved the report as {given['report']}.")
