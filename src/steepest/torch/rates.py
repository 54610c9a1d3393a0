"""A layer's learning rate: a base from its shape, times a gain from its gradients, times the schedule."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steepest.torch.eigenbasis import matrix_shape

# A whitened step of this size over the root of the fan-in moves a layer's outputs alike at any width.
MATRIX_RATE = 0.23
# Weights that start larger than that, as embeddings do, move by this share of their size.
RELATIVE_RATE = 0.1
# Biases and the scales of normalisation act on values near 1.
VECTOR_RATE = 0.012
# The layers' changes add up in the output, so with more matrices than this each moves by the root less.
SHALLOW = 4
# Beyond this width, most of a step lies outside the basis and is not white, so the rate falls faster.
NARROW = 48
# Trained weights start at this share of the rate, and at less where the fan-in is above TRAINED_WIDTH.
TRAINED_SHARE, TRAINED_WIDTH = 0.1, 256
# Rows of random weights are this many standard deviations from uncorrelated less than once in a million.
TRAINED_SCORE = 6.0
SAMPLE_ROWS, SAMPLE_COLUMNS = 256, 4096

MOMENTUM = 0.83
# The share of the gradient's square that momentum keeps, if gradients are pure noise.
NOISE_SHARE = (1 - MOMENTUM) / (1 + MOMENTUM)
# The gain's logarithm moves by this much at a step whose gradient agrees fully with the last ones.
GAIN_SPEED = 0.35
# Noise alone makes gradients disagree a little, at rates that pay in the long run. So the gain goes below
# its floor only when they disagree by more than this.
OSCILLATION = 0.15
LEAST_GAIN, MOST_GAIN = 1e-12, 1e9
# A model of up to this many weights has no others to make up for one in odd units, so each gets a gain too.
TINY, ENTRY_SPEED = 1000, 0.35

# Steps for the rate to rise from zero; more in a deep or wide model.
WARM_UP = 5
# The rate falls as one over the root of the steps, from about this many on.
PLATEAU = 200
# The share of a run of known length over which the rate goes down to zero.
COOL_DOWN = 0.35
# With no weight decay given, matrices shrink by this much in a step at the full rate.
DECAY = 0.002


def schedule(step: int, total: int | None) -> float:
    """
    >>> [round(schedule(step, 1000), 3) for step in (1, 400, 1000)], schedule(600, None)
    ([0.998, 0.577, 0.001], 0.5)
    """
    share = 1 / math.sqrt(1 + step / PLATEAU)
    if total is None:
        return share
    # Past the end the rate rises again, so that a run which is made longer still learns.
    return share * min(1.0, (abs(total - step) + 1) / (COOL_DOWN * total))


def looks_trained(weights: Tensor) -> bool:
    """Whether the rows are more alike than random ones, as they come to be in training."""
    rows = weights.detach().reshape(matrix_shape(weights))[:SAMPLE_ROWS, :SAMPLE_COLUMNS].real.float()
    count, length = rows.shape
    rows = torch.nn.functional.normalize(rows - rows.mean(1, keepdim=True), dim=1)
    pairs = count * (count - 1) / 2
    excess = (length - 1) * float((rows @ rows.T).triu(1).square().sum()) - pairs
    return excess > TRAINED_SCORE * math.sqrt(2 * pairs)


class Model(NamedTuple):
    """What a layer's rate needs to know of the others."""

    depth: int
    pretrained: bool
    tiny: bool

    @classmethod
    def of(cls, parameters: Sequence[Tensor]) -> "Model":
        matrices = [p for p in parameters if p.numel() and min(matrix_shape(p)) > 1]
        pretrained = 2 * sum(map(looks_trained, matrices)) >= max(len(matrices), 1)
        return cls(
            sum(p.requires_grad for p in matrices), pretrained, sum(p.numel() for p in parameters) <= TINY
        )


def start(weights: Tensor, model: Model) -> dict[str, float]:
    size = float(torch.linalg.vector_norm(weights, dtype=torch.promote_types(weights.dtype, torch.float32)))
    size /= math.sqrt(weights.numel())
    share = math.sqrt(SHALLOW / max(model.depth, SHALLOW))
    floor = TRAINED_SHARE if model.pretrained else 1.0
    if weights.ndim < 2:
        base = VECTOR_RATE * max(size, 1.0)
    else:
        fan_out, fan_in = matrix_shape(weights)
        base = max(MATRIX_RATE / math.sqrt(fan_in), RELATIVE_RATE * size)
        share *= min(1.0, NARROW / min(fan_out, fan_in)) ** 0.25
        if looks_trained(weights) or (model.pretrained and size == 0):
            floor = TRAINED_SHARE * min(1.0, math.sqrt(TRAINED_WIDTH / fan_in))
        elif model.pretrained:  # A new layer, or one that training has hardly changed.
            floor = math.sqrt(TRAINED_SHARE)
    chosen = {"base": base * share, "warm_up": WARM_UP / share, "floor": floor}
    return chosen | {"gain": floor, "fading": 1.0, "rate": 0.0}


def fade(state: dict[str, Any]) -> None:
    """Shorten the steps as the gradient dies away. Whitening alone would keep them as long as ever."""
    fading = math.sqrt(min(1.0, state["power"] / state["mean_power"])) if state["mean_power"] else 1.0
    if fading > state["fading"] and state["gain"] > state["floor"]:
        # A gain that grew to make up for a faint gradient would be ruinous now that it is back.
        state["gain"] = max(state["floor"], state["gain"] * state["fading"] / fading)
    state["fading"] = fading


def adapt(state: dict[str, Any], with_momentum: float, with_itself: float, pace: float) -> None:
    """Raise the gain while the gradient agrees with the last steps, and lower it when it turns against them.

    The two numbers are the whitened gradient's products with the momentum, and with the gradient itself.
    """
    if not with_itself > 0:
        return
    ratio = with_momentum / with_itself
    agreement = max(-1.0, min(1.0, ratio / math.sqrt(NOISE_SHARE + abs(ratio))))
    # Once the gradient has faded, only a clear signal moves the gain, or it would undo the fading.
    gain, speed = state["gain"], GAIN_SPEED * pace * max(state["fading"], abs(agreement))
    tolerant = min(state["floor"], gain * math.exp(speed * (agreement + OSCILLATION)))
    state["gain"] = min(MOST_GAIN, max(LEAST_GAIN, tolerant, gain * math.exp(speed * agreement)))


def adapt_entries(gains: Tensor, gradient: Tensor, momentum: Tensor, pace: float) -> None:
    """The same for each entry, from its whitened gradient and momentum. These gains stay above 1."""
    gains.mul_((gradient * momentum).clamp_(-1, 1).mul_(ENTRY_SPEED * pace).exp_()).clamp_(1, MOST_GAIN)


def unscheduled(state: dict[str, Any]) -> float:
    return state["base"] * state["gain"] * state["fading"]


def choose(state: dict[str, Any], share: float, partner: dict[str, Any] | None) -> float:
    """The rate at this ``share`` of the schedule. A bias keeps up with its matrix, the ``partner``."""
    rate = max(unscheduled(state), unscheduled(partner)) if partner else unscheduled(state)
    return rate * share


def default_decay(state: dict[str, Any], share: float) -> float:
    """The share by which a matrix shrinks: less if it has had to slow down, or to grow."""
    # A gradient that dies away means an exact fit; but in fine-tuning, on few rows, it means overfitting.
    fading = math.sqrt(state["fading"]) if state["floor"] == 1 else 1.0
    return DECAY * share * min(state["gain"], 1 / state["gain"]) * fading
