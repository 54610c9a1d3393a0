"""A fit as a table of text."""

from collections.abc import Mapping, Sequence

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.uncertainty import Uncertainty

# Weaker correlations are not listed, nor more than this many.
WEAK, MOST_CORRELATIONS = 0.1, 12
LABELS = {
    "points": "points",
    "dof": "degrees of freedom",
    "chi2": "χ²",
    "reduced_chi2": "reduced χ²",
    "p_value": "chance of a larger χ²",
    "r_squared": "R²",
    "aic": "AIC",
    "bic": "BIC",
}


def summarize(
    message: str,
    names: Sequence[str],
    w: Vector,
    known: Uncertainty | None = None,
    causes: Sequence[str] = (),
    statistics: Mapping[str, float] | None = None,
    level: float = 0.95,
) -> str:
    """``causes`` says of each parameter why it was not fitted, if it was not. A failed fit has no errors."""
    width = max(map(len, [*names, "parameter"]))
    lines = [
        f"{'parameter':<{width}}  {'estimate':>14}",
        *(f"{n:<{width}}  {v:>14.8g}" for n, v in zip(names, w, strict=True)),
    ]
    if known is None:
        return "\n".join([message, "", *lines])
    covariance = known.covariance
    _, errors, lower, upper = known.interval(w, np.sqrt(covariance.diagonal()), level)
    lines[0] += f"  {'std. error':>12}  {100 * level:g}% interval"
    for j, cause in enumerate(causes):
        cause = cause or (
            "not determined" if known.unknown[j] else "the noise is unknown" if np.isnan(errors[j]) else ""
        )
        lines[j + 1] += (
            f"  {'none':>12}  ({cause})" if cause else f"  {errors[j]:>12.5g}  {span(lower[j], upper[j])}"
        )
    lines.append("")
    for key, value in (statistics or {}).items():
        if not np.isnan(value):
            lines.append(f"{LABELS[key]:<22}{value:{',' if isinstance(value, int) else '.6g'}}")
    with np.errstate(all="ignore"):
        correlation = np.nan_to_num(np.triu(covariance / errors / errors[:, None], 1))
    pairs = sorted(np.argwhere(abs(correlation) >= WEAK).tolist(), key=lambda pair: -abs(correlation[*pair]))
    if pairs:
        lines += ["", "correlations"]
        lines += [
            f"{f'{names[i]}, {names[j]}':<21} {correlation[i, j]:+.4f}" for i, j in pairs[:MOST_CORRELATIONS]
        ]
    if len(pairs) > MOST_CORRELATIONS:
        lines.append(f"and {len(pairs) - MOST_CORRELATIONS:,} weaker ones above {WEAK}")
    return "\n".join([message, "", *lines])


def span(lower: float, upper: float) -> str:
    """With digits enough to tell the ends apart.

    >>> span(1.23456789, 2.5), span(1700000000.12, 1700000000.56)
    ('1.2346 to 2.5', '1700000000.12 to 1700000000.56')
    """
    ratio = max(abs(lower), abs(upper)) / (upper - lower) if 0 < upper - lower < np.inf else 1.0
    digits = int(np.clip(np.log10(ratio) + 3, 5, 15))
    return f"{lower:.{digits}g} to {upper:.{digits}g}"
