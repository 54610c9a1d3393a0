"""A small linear model's loss as a function of its coefficients, for the pictures that functions get."""

from dataclasses import replace

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.result import Trace
from steepest.functions.api.solve import solve
from steepest.functions.problem.task import Task
from steepest.models.fitted import Fitted
from steepest.models.losses import LOSSES, loss_and_slopes
from steepest.report.function.compose import draw_run
from steepest.report.function.terrain import Allowance
from steepest.report.model.sample import Sample
from steepest.report.section import Section
from steepest.report.words import Words

# These pictures are drawn for as many inputs as can be seen, or for more in a run that is being studied.
MOST_INPUTS, MOST_STUDIED_INPUTS = 2, 50
SECONDS = Allowance(1.0, 10)


def landscape(fitted: Fitted, sample: Sample, words: Words) -> list[Section]:
    result, penalty, (weights, _) = fitted.result, fitted.penalty, fitted.layers[0]
    most = MOST_STUDIED_INPUTS if result.trace or result.advised_rate else MOST_INPUTS
    smooth = not (penalty.l1 or penalty.positive)
    if not (smooth and weights.shape[1] == 1 and len(weights) <= most and len(fitted.history.snapshots) > 1):
        return []
    if result.trace:
        steps, points = np.arange(len(result.trace.x)), result.trace.x
    else:
        steps = np.array(sorted(fitted.history.snapshots))
        points = np.array([np.vstack(fitted.history.snapshots[k][0]).ravel() for k in steps.tolist()])
    names = [words("coefficient_of", name=name) for name in fitted.column_names]
    names += [words("intercept")] * fitted.fit_intercept
    points, loss = points[:, : len(names)], _Loss(fitted, sample)
    with np.errstate(all="ignore"):
        values, gradients = map(np.array, zip(*map(loss, points), strict=True))
    task = Task.of(loss, points[0], jac=True)
    task.names = tuple(names)
    ending = {"w": points[-1], "fun": values[-1], "nit": result.nit, "status": result.status, "method": "fit"}
    run = replace(solve(task, max_iter=0), path=Trace(points, values, gradients, np.empty(0)), **ending)
    # The tangent and the angle are those of single steps.
    wanted = ("hill", "rates", "tangent", "angle")[: 4 if len(steps) > steps[-1] else 2]
    _, sections = draw_run(run, words, SECONDS, wanted=wanted, numbers=steps)
    for section in sections[:1]:
        section.text += words("space") + words("loss_hill", rows=sample.describe(words, len(loss.y)))
    return sections


class _Loss:
    """The objective and its gradient on the sample's plotted rows."""

    def __init__(self, fitted: Fitted, sample: Sample) -> None:
        rows, penalty, inputs = sample.dots(), fitted.penalty, len(fitted.column_names)
        self.X = np.column_stack([sample.inputs(rows), np.ones(len(rows))])[
            :, : inputs + fitted.fit_intercept
        ]
        self.y, self.kind = sample.y[rows], LOSSES[fitted.task]
        weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
        self.weights = weights / weights.sum()
        self.stiffness = np.zeros(self.X.shape[1])
        self.stiffness[:inputs] = penalty.l2 * (1 if penalty.scales is None else penalty.scales**2)

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        scores, pull = (self.X @ w)[None], self.stiffness * w
        value = loss_and_slopes(self.kind, scores, self.y[None], self.weights)
        return value + 0.5 * float(pull @ w), scores[0] @ self.X + pull
