"""A layer's learning rate: a base from its shape, times a gain from its gradients, times the schedule."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from steepest.torch.eigenbasis import matrix_shape

# A whitened step of this size over the root of the fan-in moves a layer's outputs alike at any width.
MATRIX_RATE = 0.17
# Weights that start larger than that, as embeddings do, move by this share of their size.
RELATIVE_RATE = 0.08
# Biases and the scales of normalisation act on values near 1.
VECTOR_RATE = 0.008
# Trained weights start at this share of the rate, and at less where the fan-in is above TRAINED_WIDTH.
TRAINED_SHARE, TRAINED_WIDTH = 0.1, 256
# Rows of random weights are this many standard deviations from uncorrelated less than once in a million.
TRAINED_SCORE = 6.0
SAMPLE_ROWS, SAMPLE_COLUMNS = 256, 4096

MOMENTUM = 0.88
# The share of the gradient's square that momentum keeps, if gradients are pure noise.
NOISE_SHARE = (1 - MOMENTUM) / (1 + MOMENTUM)
# The gain's logarithm moves by this much at a step whose gradient agrees fully with the last ones.
GAIN_SPEED = 0.3
# Noise alone makes gradients disagree a little, at rates that pay in the long run. So the gain goes below
# its floor only when they disagree by more than this.
OSCILLATION = 0.15
LEAST_GAIN, MOST_GAIN = 1e-12, 1e9

WARM_UP = 8
# The rate falls as one over the root of the steps, from about this many on.
PLATEAU = 100
# The share of a run of known length over which the rate goes down to zero.
COOL_DOWN = 0.7
# With no weight decay given, matrices shrink by this much in a step at the full rate.
DECAY = 0.004
SHRINK = 0.5
DECAY_SHRINK = 0.0
POWER = 0.5


def schedule(step: int, total: int | None) -> float:
    """
    >>> [round(schedule(step, 1000), 3) for step in (1, 300, 1000)], schedule(300, None)
    ([0.995, 0.5, 0.0], 0.5)
    """
    share = (1 + step / PLATEAU) ** -POWER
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


def is_pretrained(parameters: Sequence[Tensor]) -> bool:
    matrices = [p for p in parameters if p.numel() and min(matrix_shape(p)) > 1]
    return 2 * sum(map(looks_trained, matrices)) >= max(len(matrices), 1)


def start(weights: Tensor, pretrained: bool) -> dict[str, float]:
    size = float(torch.linalg.vector_norm(weights, dtype=torch.promote_types(weights.dtype, torch.float32)))
    size /= math.sqrt(weights.numel())
    floor = TRAINED_SHARE if pretrained else 1.0
    if weights.ndim < 2:
        base = VECTOR_RATE * max(size, 1.0)
    else:
        fan_in = matrix_shape(weights)[1]
        base = max(MATRIX_RATE / math.sqrt(fan_in), RELATIVE_RATE * size)
        if looks_trained(weights) or (pretrained and size == 0):
            floor = TRAINED_SHARE * min(1.0, math.sqrt(TRAINED_WIDTH / fan_in))
        elif pretrained:  # A new layer, or one that training has hardly changed.
            floor = math.sqrt(TRAINED_SHARE)
    return {"base": base, "floor": floor, "gain": floor, "rate": 0.0}


def adapt(state: dict[str, Any], with_momentum: float, with_itself: float, pace: float) -> None:
    """Raise the gain while the gradient agrees with the last steps, and lower it when it turns against them.

    The two numbers are the whitened gradient's products with the momentum, and with the gradient itself.
    """
    if not with_itself > 0:
        return
    ratio = with_momentum / with_itself
    agreement = max(-1.0, min(1.0, ratio / math.sqrt(NOISE_SHARE + abs(ratio))))
    gain, speed = state["gain"], GAIN_SPEED * pace
    tolerant = min(state["floor"], gain * math.exp(speed * (agreement + OSCILLATION)))
    state["gain"] = min(MOST_GAIN, max(LEAST_GAIN, tolerant, gain * math.exp(speed * agreement)))


def choose(state: dict[str, Any], share: float, weight_decay: float | None, matrix: bool) -> float:
    """Set the layer's rate, at this ``share`` of the schedule. Returns the share by which it decays."""
    share *= min(1.0, state["step"] / WARM_UP)
    # Whitening would keep the steps as long as ever when little is left to learn.
    fading = min(1.0, state["power"] / state["mean_power"]) if state["mean_power"] else 1.0
    state["rate"] = state["base"] * state["gain"] * share * fading**SHRINK
    if weight_decay is None:
        return DECAY * share * min(1.0, state["gain"]) * fading**DECAY_SHRINK if matrix else 0.0
    return -math.expm1(-weight_decay * state["rate"])
