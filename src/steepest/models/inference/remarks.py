"""What a summary says beneath its table."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

from steepest.descent.verdict import Status
from steepest.models.fitted import Fitted
from steepest.models.inference.covariance import Covariance, freedom_of
from steepest.models.inference.measures import family_of, is_weighted
from steepest.tables.names import listing

# A dispersion is remarked on if it widens the errors by a tenth, and is this many standard errors above 1.
OVERDISPERSED, SURE = 1.2, 2.5
# With fewer clusters than this, their errors tend to be too small.
FEW_CLUSTERS = 30
CAUSES = {
    "collinear": (
        "Collinear: {}. The data cannot tell these effects apart, so they have no standard errors, and the "
        "coefficients shown are the smallest that fit. Leave out a redundant column."
    ),
    "separated": (
        "No finite estimate: {}. Some rows' targets follow with certainty, so these coefficients could grow "
        "for ever and have no standard errors. The others are those of the remaining rows."
    ),
    "unmeasured": (
        "No robust standard error: {}. They rest on a single row or cluster, or on rows that are fitted "
        "exactly, which show none of their noise."
    ),
}


def pearson_dispersion(fitted: Fitted, counts: bool) -> float | None:
    """For counts and proportions, whose model says that it is 1. Single trials cannot show another."""
    kept, loss = fitted.statistics, family_of(fitted).loss
    if not ("pearson" in kept and "rank" in kept and loss.dispersion and freedom_of(fitted, counts) > 0):
        return None
    if loss.ratio == "odds ratio" and not kept["rates"]:
        return None
    return kept["pearson"].item() / freedom_of(fitted, counts)


def overdispersion(fitted: Fitted, counts: bool) -> float | None:
    """That dispersion, if it is clearly above 1."""
    if found := pearson_dispersion(fitted, counts):
        return (
            found
            if found > max(OVERDISPERSED, 1 + SURE * math.sqrt(2 / freedom_of(fitted, counts)))
            else None
        )
    return None


def collinearity(fitted: Fitted) -> list[str]:
    """For a summary with no errors at all, whose coefficients are still only one choice of many."""
    named = fitted.result.variables if fitted.result.status is Status.FLAT else ()
    return [CAUSES["collinear"].format(listing(named))] if named and "flat" in fitted.statistics else []


def remarks(fitted: Fitted, covariance: Covariance, names: Sequence[str]) -> Iterator[str]:
    """``names`` are those of the columns, with the intercept last."""
    kept, errors = fitted.statistics, covariance.errors
    for cause, text in CAUSES.items():
        if lacking := list(compress(names, covariance.lacks(cause).any(axis=0))):
            yield text.format(listing(lacking))
    yield from family_of(fitted).remarks(kept)
    if "exact" in covariance.unknown:
        yield "A target that is fitted exactly has no noise to measure, and so no standard errors."
    if found := overdispersion(fitted, errors.counts):
        yield f"Overdispersed: the targets vary {found:.3g} times as much as the model expects. " + (
            f"These errors are too small by a factor of about {math.sqrt(found):.2g}. Use robust ones."
            if errors.kind == "classical"
            else "These errors allow for that."
        )
    if 0 < errors.clusters < FEW_CLUSTERS:
        yield f"With only {errors.clusters} clusters, the errors are rough and tend to be too small."
    if "class_weights" in kept:
        yield "Class weights are not rows of data, so the errors are robust ones."
    elif is_weighted(kept) and errors.kind == "classical":
        meaning = "a number of repeated rows" if errors.counts else family_of(fitted).weights_are
        yield f"A weight counts as {meaning}. For sampling weights, use robust errors."
    elif is_weighted(kept):
        yield (
            "A weight counts as a number of repeated rows."
            if errors.counts
            else "Each row counts once, whatever its weight. If the weights are numbers of repeated rows, "
            "give counts=True, or --counts."
        )
