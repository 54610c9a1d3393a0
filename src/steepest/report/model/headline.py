"""The top of a model's page: what it is, its verdict and its scores."""

import numpy as np

from steepest.models.fitted import Fitted
from steepest.models.losses import NAMED, Quantile, Tweedie
from steepest.report import verdict
from steepest.report.model.learning import kept_step
from steepest.report.model.quality import score_name, score_text
from steepest.report.model.sample import loss_of
from steepest.report.model.scored import Scored
from steepest.report.section import Summary
from steepest.report.words import Words


def headline(fitted: Fitted, scored: Scored | None, edited: bool, words: Words) -> Summary:
    network, result = len(fitted.layers) > 1, fitted.result
    names = words.listed(fitted.encoder.columns if fitted.encoder else fitted.column_names)
    summary = verdict.summary(
        result,
        fitted.history.training[: kept_step(fitted) + 1],
        words,
        title=words("title_network") if network else _title(fitted, words),
        subject=words("model_subject", target=fitted.target, names=names),
        model=True,
        kind="network"
        if network
        else "local"
        if result.success and not loss_of(fitted).convex
        else fitted.task,
    )
    if edited:
        _overrule(summary, "edited", words)
        summary.success = False
    elif (separation := fitted.notes.get("separation")) is not None and result.success:
        _overrule(summary, "separated", words, names=words.listed(separation) or words("columns_together"))
        summary.finding += words("space") + words("separated_all" if fitted.penalty.l2 else "separated_only")
    facts = summary.facts
    facts[words("epochs" if network else "steps")] = f"{result.nit:,}"
    if network:
        if "kept_epoch" in fitted.statistics:
            facts[words("kept_epoch")] = f"{kept_step(fitted):,}"
        sizes = [len(fitted.column_names), *(len(layer.bias) for layer in fitted.layers)]
        facts[words("layers")] = " → ".join(map(str, sizes))
        if "networks" in fitted.statistics:
            facts[words("networks_averaged")] = f"{fitted.statistics['networks']:.0f}"
            facts[words("linear_share")] = f"{fitted.statistics['linear_share']:.0%}"
    if penalty := _penalty(fitted, words):
        facts[words("penalty")] = penalty
    roles = ("weights", "exposure", "cluster")
    facts |= {words(f"{role}_column"): fitted.notes[role] for role in roles if fitted.notes.get(role)}
    if scored and len(scored.scores) == 1:
        facts |= {
            score_name(name, words): score_text(each["model"], words)
            for name, each in scored.scores[0].items()
        }
        facts[words("scored_on")] = scored.describe(words)
        if scored.source == "training" and fitted.task != "regression" and np.ptp(scored.pooled.weights):
            facts[words("scored_on")] = words("by_fit_weights", rows=scored.describe(words))
        if scored.cross_validated:
            facts[words("scored_on")] = words("by_cross_validation", rows=scored.describe(words))
    return summary


def _overrule(summary: Summary, why: str, words: Words, **values: str) -> None:
    """The run's own verdict is not the whole truth about the model."""
    summary.headline, summary.advice = words(f"verdict_{why}"), words(f"advice_{why}")
    summary.finding = words(f"finding_{why}", **values)


def _title(fitted: Fitted, words: Words) -> str:
    if fitted.task != "regression":
        return words("title_logistic")
    loss = loss_of(fitted)
    name = next((name for name, kind in NAMED.items() if type(loss) is kind), "own_loss")
    shape = loss.power if isinstance(loss, Tweedie) else loss.quantile if isinstance(loss, Quantile) else 0
    return words(f"title_{name}", name=loss.title, shape=float(shape))


def _penalty(fitted: Fitted, words: Words) -> str:
    penalty = fitted.penalty
    parts = [
        f"{name} {strength:.3g}" for name, strength in (("L1", penalty.l1), ("L2", penalty.l2)) if strength
    ]
    if parts:
        parts += [words("penalty_per_sd")] * (penalty.scales is not None)
        parts += [words("penalty_chosen")] * ("cv_strengths" in fitted.statistics)
    return words("comma").join(parts)
