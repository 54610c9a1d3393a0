"""A network in training: its weights, the state of its rule, and the schedule of its steps."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Layer
from steepest.models.losses import loss_for
from steepest.models.network import backprop, team
from steepest.models.network.backprop import Network, Rule
from steepest.models.network.feed import Feed, Index
from steepest.models.network.layout import Examples, Floats, pack, panels_of, plan, unpack, zeros
from steepest.models.network.settings import ACTIVATIONS, RATES, NetworkSettings
from steepest.models.network.whitening import Whitening
from steepest.models.scoring import constant_score
from steepest.tables.rows import Block

UPDATES = {"auto": backprop.NADAM, "adam": backprop.ADAM, "nesterov": backprop.NESTEROV}
# scikit-learn's batch, which also sets the meaning of its alpha.
TEXTBOOK_BATCH = 200
TEXTBOOK_BETA2, AUTO_BETA2 = 0.999, 0.99

# Checking an epoch costs as much as several steps, so even a tiny table is cut into a few batches.
MIN_STEPS, MIN_BATCH = 6, 4
# The automatic rate climbs for WARM_UP steps, and falls as 1/√(1 + steps / HALF_LIFE).
WARM_UP, HALF_LIFE = 10, 100
# It is meant for this batch and this many inputs to a unit; `paces` and `Trainer.rates` adapt it to others.
USUAL_BATCH, USUAL_INPUTS, USUAL_HIDDEN_INPUTS = 192, 100, 40
# The average that is kept spans the last fifth of the steps. It does what a rate falling to 0 would.
MEMORY = 0.2
# Weights decay only as far as the network overfits: by this much per unit of rate, if it does so entirely.
DECAY_PER_GAP = 0.06
# Compiled code returns to Python, where Ctrl-C is heard, after at most about this many multiplications.
MAX_STRETCH = 2**31


def batch_size(rows: int, settings: NetworkSettings) -> int:
    if settings.batch_size is not None or settings.method != "auto":
        return min(settings.batch_size or TEXTBOOK_BATCH, rows)
    # Whole groups of rows fill the processor best; more rows can afford fewer steps for each.
    groups = min(max(round(1.5 * math.sqrt(rows) / team.GROUP_ROWS), 1), 16)
    wanted = team.GROUP_ROWS * (groups + groups % 2 if groups > 1 else 1)
    wanted = min(wanted, max(math.ceil(rows / MIN_STEPS), MIN_BATCH))
    return math.ceil(rows / math.ceil(rows / wanted))


def first_layers(sizes: Sequence[int], settings: NetworkSettings, rng: np.random.Generator) -> list[Layer]:
    """Glorot's uniform start, which keeps the size of the values from layer to layer."""
    layers = []
    for inputs, units in pairwise(sizes):
        bound = math.sqrt((2 if settings.activation == "logistic" else 6) / (inputs + units))
        layers.append(Layer(rng.uniform(-bound, bound, (inputs, units)), rng.uniform(-bound, bound, units)))
    return layers


def constant_layer(inputs: int, sample: Examples, settings: NetworkSettings) -> Layer:
    """A last layer that gives the sample's best constant, whatever it is given."""
    weights, outputs = sample.weights.astype(np.float64), settings.outputs
    if settings.task == "multiclass":
        bias = np.log(np.bincount(sample.targets[:, 0].astype(int), weights, outputs) + 0.5)
        bias -= bias.mean()
    elif settings.task != "regression":
        sums = (weights[:, None] * sample.targets).sum(axis=0)
        bias = np.log((sums + 0.5) / (weights.sum() - sums + 0.5))
    else:
        bias = np.array([_best_score(sample, target, settings) for target in sample.targets.T.astype(float)])
    return Layer(np.zeros((inputs, outputs)), bias)


def _best_score(sample: Examples, target: Any, settings: NetworkSettings) -> float:
    offset = sample.offset.astype(float) if len(sample.offset) else None
    rows = Block(target[:, None], target, sample.weights.astype(float), offset=offset)
    return constant_score(rows, loss_for(settings.task, settings.loss))


def paces(sizes: Sequence[int], sample: Examples) -> list[float]:
    """Each layer's factor on the rate. A unit's sum moves by the step times its number of inputs."""
    filled = np.square(sample.cells, dtype=float).sum() / len(sample.weights)
    # Of a sparse row only the filled cells count, each by its size.
    inputs = max(filled if sample.starts.size else sizes[0], USUAL_INPUTS)
    first = min(USUAL_INPUTS / inputs, math.sqrt(USUAL_INPUTS / sizes[1]))
    depth = math.sqrt(max(len(sizes) - 3, 1))
    return [first, *(min(1, USUAL_HIDDEN_INPUTS / units) / depth for units in sizes[1:-1])]


class Trainer:
    """Takes a network through epochs. ``weights`` is the network as it should be used."""

    def __init__(self, layers: Sequence[Layer], settings: NetworkSettings, sample: Examples) -> None:
        self.settings, self.auto = settings, settings.method == "auto"
        sizes = [len(layers[0].weights), *(len(layer.bias) for layer in layers)]
        # The compiled code checks no index, and users may assign layers of any shape.
        if (shapes := [layer.weights.shape for layer in layers]) != list(pairwise(sizes)):
            raise ValueError(f"Weights of shapes {shapes} do not join layers of {sizes} units.")
        self.places = plan(sizes, sparse=bool(sample.starts.size))
        self.whitening = Whitening(self.places, self.auto, settings.damping)
        if self.auto:
            self.places["pace"] = paces(sizes, sample)
        self.loss = loss_for(settings.task, settings.loss)
        self.steps = 0
        self.caution = 1.0
        """The share of the rate that is left after steps that blew up."""
        self.overfit = 0.0
        """The share of the held-out loss by which the training loss is lower."""
        self.unexplained = 1.0
        """The held-out loss, as a share of its first value."""
        self.restart(pack(layers))

    @property
    def weights(self) -> Floats:
        return self.net.average if self.auto else self.net.weights

    def layers(self, weights: Floats) -> list[Layer]:
        return unpack(weights, self.places)

    def restart(self, weights: Floats) -> None:
        """Go on from these weights, with no memory of earlier gradients."""
        mirror = np.concatenate(
            [zeros(0), *(panels_of(layer.weights.T) for layer in self.layers(weights)[1:])]
        )
        sizes = len(weights), len(mirror), len(weights), len(weights), len(weights), self.whitening.size, 0, 0
        self.net = Network(self.places, ACTIVATIONS.index(self.settings.activation), *map(zeros, sizes))
        self.net.weights[:], self.net.average[:], self.net.mirror[:] = weights, weights, mirror
        self.whitening.forget()
        self.age = 0
        """The steps since then."""

    def epoch(self, feed: Feed, tick: Callable[[], None]) -> float:
        """One pass over the training rows; returns the mean of its batches' losses.

        ``tick`` is called several times a second.
        """
        batch = batch_size(feed.rows, self.settings)
        if len(self.net.values) < (size := batch * self.places["end"][-1]):
            self.net = self.net._replace(values=zeros(size), slopes=zeros(size))
        rule, total, weight = self.rule(feed), 0.0, 0.0
        for examples, order in feed.windows():
            weight += examples.weights.sum(dtype=float)
            first = 0
            while first < len(order):
                steps = self.whitening.renew(self.net, examples, order, first, self.age, feed.seen)
                steps = min(steps, 1 + MAX_STRETCH // (3 * batch * len(self.weights)))
                total += self._take(rule, examples, order[first : first + steps * batch], batch)
                first += steps * batch
                tick()
        return total / weight

    def _take(self, rule: Rule, examples: Examples, order: Index, batch: int) -> float:
        count = math.ceil(len(order) / batch)
        total = team.take_steps(
            self.net, self.loss, rule, examples, order, batch, self.rates(count, batch), self.age
        )
        self.steps, self.age = self.steps + count, self.age + count
        return total

    def rule(self, feed: Feed) -> Rule:
        settings = self.settings
        l2 = settings.alpha / (min(settings.batch_size or TEXTBOOK_BATCH, feed.seen) * feed.mean_weight)
        l2 = max(l2, settings.least_l2)
        update, beta1 = UPDATES.get(settings.method, backprop.MOMENTUM), float(settings.momentum)
        if self.auto:
            # A lasso's strength goes with the size of the noise.
            l1 = settings.l1 * math.sqrt(self.unexplained)
            return Rule(update, beta1, AUTO_BETA2, l2, DECAY_PER_GAP * self.overfit, MEMORY, l1)
        return Rule(update, 0.0 if settings.method == "gradient" else beta1, TEXTBOOK_BETA2, l2, 0.0, 0.0)

    def rates(self, count: int, batch: int) -> NDArray[np.float64]:
        """``η`` for each of the next steps."""
        rate, ahead = self.settings.learning_rate or RATES[self.settings.method], np.arange(count)
        if callable(rate):
            rates = np.array([rate(self.steps + step) for step in range(count)], float)
            if not (usable := np.isfinite(rates) & (rates >= 0)).all():
                step = usable.argmin()
                raise ValueError(
                    f"learning_rate gave {rates[step]} for step {self.steps + step}. Give 0 or more."
                )
        else:
            rates = np.full(count, float(rate))
        if self.auto:
            rates *= np.minimum((self.age + ahead + 1) / WARM_UP, 1) / np.sqrt(
                1 + (self.steps + ahead) / HALF_LIFE
            )
            rates *= self.caution * math.sqrt(min(batch / USUAL_BATCH, 1))
        return rates
