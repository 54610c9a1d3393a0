"""Training as the descent loop sees it: an epoch is a step, and the held-out loss is the value."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest.descent.line import Line, Point, Problem
from steepest.descent.loop import Judge
from steepest.descent.steps import Move, Step
from steepest.descent.verdict import Status, Verdict
from steepest.models.fitted import History, Layer
from steepest.models.losses import loss_and_slopes
from steepest.models.network import team
from steepest.models.network.feed import Feed
from steepest.models.network.layout import Examples, Floats
from steepest.models.network.trainer import Trainer

# An epoch has blown up if its loss is this many times that of the start. Textbook rules may recover alone,
# and the loss of a few rows swings widely, so those get far more room.
BLOWN_UP, DIVERGED = 3, 1e6
# Each blow-up cuts the automatic rate by this factor.
CUT, MAX_CUTS = 0.25, 20
# Scores are shrunk by powers of this, down to a tenth, to find how much confidence the held-out rows bear.
SHRINK, MAX_SHRINKS = 0.85, 14

# Progress is a fall of TOLERANCE·(loss + FLOOR·first loss); the floor ends a fit that has no noise to meet.
TOLERANCE, FLOOR = 0.005, 0.01
# A fit ends after this share of its steps without progress, but never fewer steps than MIN_PATIENCE.
PATIENCE, MIN_PATIENCE = 0.4, 250


class Checkpoint(NamedTuple):
    """The network after an epoch. Its scores are to be multiplied by ``confidence``."""

    epoch: int
    weights: Floats
    loss: float
    confidence: float = 1.0


class Epochs(Step):
    """Runs one epoch for each step, records the losses, and keeps the best weights."""

    def __init__(
        self, trainer: Trainer, feed: Feed, sample: Examples, seen: int, whole_table: bool = True
    ) -> None:
        """``sample`` holds training rows, which are judged by where none are held out."""
        self.trainer, self.feed, self.seen = trainer, feed, seen
        self.judged = feed.held_out or sample
        self.tick: Callable[[], None] = lambda: None
        self.shrinks = self.cuts = 0
        self.best = self.last = self.measure(0)
        first = self._loss(team.scores_of(trainer.net, trainer.weights, sample), sample)
        # A constant prediction sets the scale of a blow-up, however well a warm start does.
        outputs, task = trainer.settings.outputs, trainer.settings.task
        plain = max(first, math.log(outputs) if task == "multiclass" else outputs / 2)
        self.ceiling = plain * (BLOWN_UP if trainer.auto and whole_table else DIVERGED)
        self.history = History([first], [self.best.loss] if feed.held_out else [])

    @property
    def subject(self) -> str:
        return "held-out loss" if self.feed.held_out else "training loss"

    @property
    def kept(self) -> Checkpoint:
        """A textbook rule with no held-out rows ends where its last step went."""
        return self.best if self.trainer.auto or self.feed.held_out else self.last

    def point(self) -> Point:
        """The gradients of an epoch are spent inside it, so the loop gets none."""
        return Point(Problem(), self.last.weights, self.last.loss, np.zeros(0))  # type: ignore[arg-type]

    def take(self, line: Line) -> Move | Verdict:
        trainer, first = self.trainer, self.history.training[0]
        while True:
            loss = trainer.epoch(self.feed, self.seen, self.tick)
            found = self.measure(self.last.epoch + 1)
            if loss <= self.ceiling and math.isfinite(found.loss):
                break
            if not trainer.auto or self.cuts == MAX_CUTS:
                return self._diverged(first, loss if math.isfinite(found.loss) else found.loss)
            self.cuts += 1
            trainer.caution *= CUT
            trainer.restart(self.best.weights)
        self.adopt(found)
        self.history.training.append(loss)
        if self.feed.held_out:
            self.history.held_out.append(found.loss)
            trainer.overfit = max(0.0, 1 - loss / found.loss) if found.loss > 0 else 0.0
        return Move(1.0, self.point())

    def adopt(self, found: Checkpoint) -> None:
        self.last = found
        self.best = found if found.loss <= self.best.loss else self.best

    def measure(self, epoch: int) -> Checkpoint:
        """The present weights, and their loss.

        A classifier grows overconfident while its classes still get better, so its loss is taken at the
        confidence that suits the held-out rows, and that is how it is then used.
        """
        weights = self.trainer.weights.copy()
        scores = team.scores_of(self.trainer.net, weights, self.judged)
        if self.trainer.settings.task == "regression" or not (self.trainer.auto and self.feed.held_out):
            return Checkpoint(epoch, weights, self._loss(scores, self.judged))
        loss = self._loss(scores * SHRINK**self.shrinks, self.judged)
        for way in (1, -1):
            began = self.shrinks
            while 0 <= (shrinks := self.shrinks + way) <= MAX_SHRINKS:
                if not (trial := self._loss(scores * SHRINK**shrinks, self.judged)) < loss:
                    break
                loss, self.shrinks = trial, shrinks
            if self.shrinks != began:
                break
        return Checkpoint(epoch, weights, loss, SHRINK**self.shrinks)

    def layers(self, checkpoint: Checkpoint) -> list[Layer]:
        """In the data's own units."""
        *hidden, (weights, bias) = self.trainer.layers(checkpoint.weights)
        return self.feed.scaling.fold(
            [*hidden, Layer(weights * checkpoint.confidence, bias * checkpoint.confidence)]
        )

    def _loss(self, scores: Floats, examples: Examples) -> float:
        with np.errstate(all="ignore"):
            total = loss_and_slopes(self.trainer.net.loss, scores, examples.targets.T, examples.weights)
        return total / examples.weights.sum(dtype=float).item()

    def _diverged(self, first: float, loss: float) -> Verdict:
        advice = "Use a smaller learning_rate, or leave it and the method out."
        message = (
            f"Diverged in epoch {self.last.epoch + 1}: the loss rose from {first:.3g} to {loss:.3g}. {advice}"
        )
        return Verdict(Status.DIVERGED, message)


class Patience(Judge):
    """Ends a fit whose loss has stopped falling. That is no proof of a minimum, and none is claimed."""

    def __init__(self, epochs: Epochs, steps_per_epoch: int) -> None:
        self.epochs, self.settings, self.steps_per_epoch = epochs, epochs.trainer.settings, steps_per_epoch
        self.tolerance = TOLERANCE if self.settings.tol is None else self.settings.tol
        self.first = self.mark = epochs.best

    @property
    def end(self) -> float:
        """The epoch after which the fit ends, unless it makes progress before."""
        if not self.tolerance:
            return math.inf
        wait = max(self.mark.epoch * PATIENCE / (1 - PATIENCE), MIN_PATIENCE / self.steps_per_epoch, 2)
        return self.mark.epoch + (self.settings.patience or math.ceil(wait))

    def check(self, line: Line) -> Verdict | None:
        last = self.epochs.last
        if last.loss < self.mark.loss - self.tolerance * (self.mark.loss + FLOOR * self.first.loss):
            self.mark = last
        if last.epoch < self.end:
            return None
        subject, idle = self.epochs.subject, last.epoch - self.mark.epoch
        if self.mark.epoch == 0 and not self.epochs.trainer.auto:
            message = f"Stalled: {idle} epochs have not lowered the {subject} from {self.first.loss:.4g}."
            return Verdict(
                Status.STALLED, f"{message} Try another learning_rate, or leave it and the method out."
            )
        news = (
            f"has stopped improving for {idle} epochs" if self.mark.epoch else "did not improve on the start"
        )
        return Verdict(
            Status.SETTLED, f"Settled after {last.epoch} epochs: the {subject} {news}. {self.outcome()}"
        )

    def unfinished(self, line: Line, steps: int) -> Verdict:
        message = f"Unfinished after {steps} epochs: the {self.epochs.subject} may still fall."
        return Verdict(Status.OUT_OF_BUDGET, f"{message} {self.outcome()} Raise max_iter.")

    def interrupted(self) -> Verdict:
        return Verdict(Status.STOPPED, f"Interrupted in epoch {self.epochs.last.epoch}. {self.outcome()}")

    def outcome(self) -> str:
        kept, cuts = self.epochs.kept, self.epochs.cuts
        text = f"Kept the weights of epoch {kept.epoch}, with a {self.epochs.subject} of {kept.loss:.4g}."
        return f"{text} Steps blew up, so the rate was cut to {CUT**cuts:.2g} of itself." if cuts else text
