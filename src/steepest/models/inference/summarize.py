"""From a fitted record to its table of coefficients."""

import math
from itertools import compress
from statistics import NormalDist
from typing import Any

import numpy as np

from steepest.models.fitted import Fitted
from steepest.models.inference import student, variances
from steepest.models.inference.summary import Summary, Term
from steepest.models.prediction import Array
from steepest.tables.names import listing
from steepest.tables.rows import Rows


def summarize(
    fitted: Fitted,
    rows: Rows | None = None,
    *,
    robust: bool | str = False,
    level: float = 0.95,
    counts: bool | None = None,
) -> Summary:
    """The coefficients, with errors, tests and intervals where those hold.

    ``rows`` stands in for ``fitted.rows``. ``robust`` is True, or one of ``"HC0"`` to ``"HC3"``. ``counts``
    says whether a weight is a number of repeated rows, and by default is true where all are whole numbers.
    """
    if len(fitted.layers) > 1:
        raise ValueError("A network has no coefficients to summarise. steepest.explain shows what it learnt.")
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    kind = _kind(fitted, robust)
    if reason := _obstacle(fitted):
        outputs, coefficients = _coefficients(fitted, contrasts=False)
        terms = _terms(fitted, outputs, {"coefficient": coefficients})
        return Summary(_title(fitted), terms, [f"No standard errors or p-values: {reason}"], level=level)

    rows, kept = fitted.rows if rows is None else rows, fitted.statistics
    counts = not kept["fractional"] if counts is None else counts
    size = float(kept["weight" if counts else "rows"])
    freedom, uses_t = size - float(kept["rank"]), fitted.task == "regression" and not kind
    outputs, coefficients = _coefficients(fitted, contrasts=True)
    notes = _notes(fitted, counts)
    if fitted.task == "regression" and freedom <= 0:
        notes.insert(0, f"No standard errors or p-values: {size:g} rows leave none to measure the noise by.")
        return Summary(
            _title(fitted), _terms(fitted, outputs, {"coefficient": coefficients}), notes, level=level
        )

    if not kind:
        spread = variances.classical(fitted) * (kept["residual_squares"][:, None] / freedom if uses_t else 1)
    elif rows is None:
        raise ValueError(
            "Robust standard errors need the training rows, which are not saved or pickled with a model. "
            "Pass them: summary(X, y, robust=True)."
        )
    else:
        spread = variances.robust(fitted, rows, kind, counts) * (size / freedom if kind == "HC1" else 1)
    errors = _in_order(fitted, np.where(variances.tied(fitted), np.nan, np.sqrt(np.maximum(spread, 0))))
    terms = _terms(fitted, outputs, _tests(coefficients, errors, level, freedom if uses_t else None))
    title = (
        f"{_title(fitted)}: {size:,.10g} rows, {f'robust ({kind})' if kind else 'classical'} standard errors"
    )
    return Summary(title, terms, notes, kind or "classical", "t" if uses_t else "z", level)


def _obstacle(fitted: Fitted) -> str | None:
    """Why this fit has no standard errors, if so."""
    penalty = fitted.penalty
    if not fitted.result.success:
        return f"the fit did not reach a minimum. {fitted.result.message}"
    if penalty.l1 or penalty.l2:
        return (
            "the penalty pulls the coefficients towards zero, so the usual tests and intervals do not hold. "
            "Fit with no penalty to get them."
        )
    if penalty.positive:
        return "the coefficients are held at zero or above, so the usual tests and intervals do not hold."
    if "inverse_factor" not in fitted.statistics:
        size = fitted.layers[0].weights.size
        return f"they need the whole Hessian, which is too large for {size:,} coefficients."
    present = np.vstack(fitted.layers[0])
    if not np.array_equal(fitted.statistics.get("answer", present), present):
        return "the coefficients were changed after the fit."
    return None


def _kind(fitted: Fitted, robust: bool | str) -> str | None:
    regression = fitted.task == "regression"
    kinds = list(variances.LEVERAGE_POWERS) if regression else ["HC0"]
    if robust in (True, False):
        return ("HC1" if regression else "HC0") if robust else None
    if robust not in kinds:
        raise ValueError(f"robust must be True, False or one of {listing(kinds)}, not {robust!r}.")
    return str(robust)


def _title(fitted: Fitted) -> str:
    if fitted.task == "regression":
        return f"Linear regression of {fitted.target}"
    event = f" = {_classes(fitted)[1]}" if fitted.task == "binary" else ""
    return f"Logistic regression of {fitted.target}{event}"


def _classes(fitted: Fitted) -> list[str]:
    count = max(len(fitted.layers[0].bias), 2)
    return [str(label) for label in (range(count) if fitted.classes is None else fitted.classes)]


def _names(fitted: Fitted) -> list[str]:
    return ["intercept"] * fitted.fit_intercept + list(fitted.column_names)


def _in_order(fitted: Fitted, table: Array) -> Array:
    """The intercept moved from last to first, or left out if there is none."""
    return np.roll(table, 1, axis=-1) if fitted.fit_intercept else table[..., :-1]


def _coefficients(fitted: Fitted, contrasts: bool) -> tuple[list[str], Array]:
    """The outputs' names, and a row of coefficients for each."""
    table = _in_order(fitted, np.vstack(fitted.layers[0]).T)
    if fitted.task != "multiclass":
        numbered = [f"{fitted.target}{index}" for index in range(len(table))]
        return [""] if len(table) == 1 else list(fitted.output_names) or numbered, table
    # Only differences between classes' scores affect the probabilities, so only those can be tested.
    return (_classes(fitted)[1:], table[1:] - table[0]) if contrasts else (_classes(fitted), table)


def _tests(coefficients: Array, errors: Array, level: float, freedom: float | None) -> dict[str, Array]:
    """Student's t with this many degrees of freedom, or the normal distribution for None."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = coefficients / errors
    if freedom is None:
        p_values = np.vectorize(math.erfc)(np.abs(statistics) / math.sqrt(2))
        reach = errors * -NormalDist().inv_cdf((1 - level) / 2)
    else:
        p_values = student.p_value(statistics, freedom)
        reach = errors * student.critical(1 - level, freedom)
    tests = {"coefficient": coefficients, "error": errors, "statistic": statistics, "p_value": p_values}
    return tests | {"low": coefficients - reach, "high": coefficients + reach}


def _terms(fitted: Fitted, outputs: list[str], fields: dict[str, Array]) -> list[Term]:
    # Among several classes, a coefficient is a log-odds only as a difference from the first class's.
    if fitted.task == "binary" or (fitted.task == "multiclass" and "error" in fields):
        odds = {"coefficient": "odds_ratio", "low": "odds_low", "high": "odds_high"}
        with np.errstate(over="ignore"):
            fields = fields | {odds[name]: np.exp(fields[name]) for name in odds if name in fields}
    if "spreads" in fitted.statistics:
        spreads = _in_order(fitted, np.append(fitted.statistics["spreads"], np.nan))
        fields = fields | {"per_sd": fields["coefficient"] * spreads}
    names, cells = _names(fitted), np.stack(list(fields.values()), axis=-1).tolist()

    def known(values: list[float]) -> dict[str, Any]:
        pairs = zip(fields, values, strict=True)
        return {field: value for field, value in pairs if field == "coefficient" or not math.isnan(value)}

    return [
        Term(output, name, **known(values))
        for output, row in zip(outputs, cells, strict=True)
        for name, values in zip(names, row, strict=True)
    ]


def _notes(fitted: Fitted, counts: bool) -> list[str]:
    kept, notes = fitted.statistics, []
    if fitted.task == "multiclass":
        notes.append(f"Each class is compared with {_classes(fitted)[0]}.")
    if tied := list(compress(_names(fitted), _in_order(fitted, variances.tied(fitted)))):
        notes.append(
            f"Collinear: {listing(tied)}. The data cannot tell these effects apart, so they have no standard "
            "errors, and the coefficients shown are the smallest that fit. Leave out a redundant column."
        )
    if kept["fractional"] or kept["weight"] != kept["rows"]:
        meaning = "a number of repeated rows" if counts else "one row's precision"
        notes.append(f"A weight counts as {meaning}. For sampling or class weights, use robust errors.")
    return notes
