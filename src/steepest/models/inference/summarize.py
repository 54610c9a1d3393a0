"""From a fitted record to its table of coefficients."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.models.fitted import Fitted
from steepest.models.inference import student
from steepest.models.inference.covariance import (
    Covariance,
    Errors,
    NoErrors,
    choose_errors,
    covariance_of,
    freedom_of,
    with_errors,
)
from steepest.models.inference.measures import family_of, is_free, is_unchanged, measured
from steepest.models.inference.passes import OtherRows
from steepest.models.inference.remarks import collinearity, pearson_dispersion, remarks
from steepest.models.inference.summary import Summary, Term
from steepest.models.prediction import Array
from steepest.tables.rows import Rows


def summarize(
    fitted: Fitted,
    rows: Rows | None = None,
    *,
    robust: bool | str | None = None,
    level: float = 0.95,
    counts: bool | None = None,
    clustered: bool = False,
) -> Summary:
    """The coefficients, with errors, tests and intervals where those hold.

    ``rows`` stands in for ``fitted.rows``. ``robust`` is True, or one of ``"HC0"`` to ``"HC3"``. ``counts``
    says whether a weight is a number of repeated rows. ``clustered`` takes the rows' groups as clusters.
    """
    if len(fitted.layers) > 1:
        raise ValueError("A network has no coefficients to summarise. steepest.explain shows what it learnt.")
    student.check_level(level)
    fitted = completed(fitted) if rows is None else measured(fitted, rows)
    errors, loss = choose_errors(fitted, robust, counts, clustered), family_of(fitted).loss
    try:
        covariance = covariance_of(fitted, errors, fitted.rows if rows is None else rows)
    except NoErrors as reason:
        outputs, coefficients = _coefficients(fitted, np.vstack(fitted.layers[0]), contrasts=False)
        terms, notes = (
            _terms(fitted, outputs, {"coefficient": coefficients}),
            [*collinearity(fitted), f"No standard errors or p-values: {reason}"],
        )
        return Summary(
            title(fitted), terms, notes, level=level, ratio=loss.ratio, **_measures(fitted, errors)
        )

    errors, table = covariance.errors, np.vstack(fitted.layers[0])
    outputs, coefficients = _coefficients(fitted, table, contrasts=True)
    if "limit" in fitted.statistics:
        limit = _coefficients(fitted, fitted.statistics["limit"], contrasts=True)[1]
        coefficients = np.where(_in_order(fitted, covariance.lacks()), coefficients, limit)
    root = np.where(covariance.lacks()[..., None], np.nan, covariance.root)
    root = _in_order(fitted, root.swapaxes(1, 2)).swapaxes(1, 2)
    tests = _tests(coefficients, np.linalg.norm(root, axis=2), level, covariance.freedom)
    notes = [f"Each class is compared with {_classes(fitted)[0]}."] if fitted.task == "multiclass" else []
    return Summary(
        f"{title(fitted)}: {_describe(fitted, errors)}",
        _terms(fitted, outputs, tests),
        [*notes, *remarks(fitted, covariance, [*fitted.column_names, "intercept"])],
        errors.kind,
        "z" if covariance.freedom is None else "t",
        level,
        loss.ratio,
        **_measures(fitted, errors),
        root=root.reshape(1, -1, root.shape[2]) if fitted.task == "multiclass" else root,
        estimate=covariance,
    )


def completed(
    fitted: Fitted, robust: bool | None = None, counts: bool | None = None, clustered: bool = False
) -> Fitted:
    """The record with these errors as its own, and with all that its summary needs of the rows.

    It is left as it is if those have been changed since the fit, or are gone.
    """
    if fitted.rows is None:
        return measured(fitted, None)
    with suppress(OtherRows):
        fitted = measured(fitted, fitted.rows)
        errors = choose_errors(fitted, robust, counts, clustered)
        if (errors.kind != "classical" or counts) and "errors" not in fitted.notes:
            try:
                return with_errors(fitted, covariance_of(fitted, errors, fitted.rows))
            except NoErrors as reason:
                return (
                    replace(fitted, notes=fitted.notes | {"no_errors": str(reason)})
                    if robust or clustered
                    else fitted
                )
    return fitted


def own_covariance(fitted: Fitted) -> Covariance:
    """That of a `completed` record's usual summary."""
    try:
        return covariance_of(fitted, choose_errors(fitted, None, None, False), fitted.rows)
    except NoErrors as reason:
        raise ValueError(f"Intervals need standard errors, and there are none: {reason}") from None


def title(fitted: Fitted) -> str:
    if fitted.task == "regression":
        loss = family_of(fitted).loss
        return f"{'Linear' if loss.quadratic else loss.title} regression of {fitted.target}"
    event = f" = {_classes(fitted)[1]}" if fitted.task == "binary" else ""
    return f"Logistic regression of {fitted.target}{event}"


def _describe(fitted: Fitted, errors: Errors) -> str:
    kept = fitted.statistics
    size = f"{kept['weight' if errors.counts and 'class_weights' not in kept else 'rows']:,.10g} rows"
    if errors.clusters:
        return f"{size}, standard errors robust to {errors.clusters:,} clusters"
    return (
        f"{size}, {errors.kind if errors.kind == 'classical' else f'robust ({errors.kind})'} standard errors"
    )


@np.errstate(all="ignore")
def _measures(fitted: Fitted, errors: Errors) -> dict[str, Any]:
    """How well the model fits its own rows."""
    kept, family = fitted.statistics, family_of(fitted)
    if "deviance" not in kept or not (is_unchanged(fitted) and (fitted.result.success or "limit" in kept)):
        return {}
    deviance, null = kept["deviance"], kept["null_deviance"]
    found = {"r_squared" if family.loss.quadratic else "d_squared": 1 - deviance / null}
    found |= {"deviance": deviance, "null_deviance": null}
    if "log_likelihood" in kept and "class_weights" not in kept:
        found["log_likelihood"] = kept["log_likelihood"][int(errors.counts)]
    if is_free(fitted) and "rank" in kept:
        freedom, outputs = freedom_of(fitted, errors.counts), len(fitted.layers[0].bias)
        if "log_likelihood" in found:
            found["aic"] = (
                2 * kept["rank"] * (outputs - 1 if family.loss.coupled else 1) - 2 * found["log_likelihood"]
            )
        if family.loss.dispersion is None and "dispersion" not in kept and freedom > 0:
            found["dispersion"] = family.dispersion(kept, freedom)
        elif pearson := pearson_dispersion(fitted, errors.counts):
            found["dispersion"] = np.array([pearson])
    known = {name: values.tolist() for name, values in found.items() if np.isfinite(values).all()}
    return {name: values[0] if len(values) == 1 else tuple(values) for name, values in known.items()}


def _classes(fitted: Fitted) -> list[str]:
    count = max(len(fitted.layers[0].bias), 2)
    return [str(label) for label in (range(count) if fitted.classes is None else fitted.classes)]


def _in_order(fitted: Fitted, table: Array) -> Array:
    """The intercept moved from last to first, if there is one, and each column's levels brought together."""
    columns = np.concatenate(fitted.encoder.places) if fitted.encoder else range(table.shape[-1] - 1)
    return table[..., [*[-1] * fitted.fit_intercept, *columns]]


def _coefficients(fitted: Fitted, table: Array, contrasts: bool) -> tuple[list[str], Array]:
    """The outputs' names, and a row of coefficients for each."""
    table = _in_order(fitted, table.T)
    if fitted.task != "multiclass":
        numbered = [f"{fitted.target}{index}" for index in range(len(table))]
        return [""] if len(table) == 1 else list(fitted.output_names) or numbered, table
    # Only differences between classes' scores affect the probabilities, so only those can be tested.
    return (_classes(fitted)[1:], table[1:] - table[0]) if contrasts else (_classes(fitted), table)


def _tests(coefficients: Array, errors: Array, level: float, freedom: float | None) -> dict[str, Array]:
    """Student's t with this many degrees of freedom, or the normal distribution for None."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = coefficients / errors
    reach, p_values = errors * student.critical(1 - level, freedom), student.p_value(statistics, freedom)
    tests = {"coefficient": coefficients, "error": errors, "statistic": statistics, "p_value": p_values}
    return tests | {"low": coefficients - reach, "high": coefficients + reach}


def _terms(fitted: Fitted, outputs: list[str], fields: dict[str, Array]) -> list[Term]:
    # Among several classes, a coefficient is a log-odds only as a difference from the first class's.
    if (ratio := family_of(fitted).loss.ratio) and (fitted.task != "multiclass" or "error" in fields):
        kind = "odds" if ratio == "odds ratio" else "rate"
        ratios = {"coefficient": f"{kind}_ratio", "low": f"{kind}_low", "high": f"{kind}_high"}
        with np.errstate(over="ignore"):
            fields = fields | {ratios[name]: np.exp(fields[name]) for name in ratios if name in fields}
    if "spreads" in fitted.statistics:
        spreads = _in_order(fitted, np.append(fitted.statistics["spreads"], np.nan))
        fields = fields | {"per_sd": fields["coefficient"] * spreads}
    names = _in_order(fitted, np.array([*fitted.column_names, "intercept"], object)).tolist()
    cells = np.stack(list(fields.values()), axis=-1).tolist()

    def known(values: list[float]) -> dict[str, Any]:
        pairs = zip(fields, values, strict=True)
        return {field: value for field, value in pairs if field == "coefficient" or not math.isnan(value)}

    return [
        Term(output, name, **known(values))
        for output, row in zip(outputs, cells, strict=True)
        for name, values in zip(names, row, strict=True)
    ]
