"""The step itself: average the gradient into the momentum, whiten that, and move the weights against it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steepest.torch import rates
from steepest.torch.eigenbasis import Eigenbasis, Plan, matrix_shape

# The share of the mean squares that is kept from one step to the next.
MEMORY = 0.93
# The share of the newest gradient in a step, beside the momentum, as in Nesterov's method.
LOOK_AHEAD = 0.2
# A gradient is cut to this many times its usual length, so that one bad batch does not deafen the layer.
CLIP = 4.0
# A gradient this many times shorter than those before it, within the first steps, shows them to be outliers.
FIRST_STEPS, OUTLIER = 3, 1000.0
# Entries below this share of the gradient's usual size are rounding errors, and are not scaled up.
DAMPING = 1e-6
# Tensors go through each operation together, up to this many weights: a CPU's cache, or a little of a GPU.
CPU_BLOCK, DEVICE_BLOCK = 2**17, 2**26


class Layer(NamedTuple):
    """A parameter that has a gradient at this step. Complex numbers are seen as pairs of real ones."""

    weights: Tensor
    gradient: Tensor
    state: dict[str, Any]
    group: dict[str, Any]
    partner: dict[str, Any] | None
    """For a bias, the state of its matrix."""

    @classmethod
    def of(
        cls, parameter: Any, state: dict[str, Any], group: dict[str, Any], before: "Layer | None"
    ) -> "Layer":
        """With a gradient of 32 bits or more, which is sparse only if it is so by whole rows of a table."""
        gradient = parameter.grad
        if gradient.is_sparse:
            by_rows = gradient.sparse_dim() == 1 < gradient.ndim and (not state or "last_seen" in state)
            gradient = gradient.coalesce() if by_rows else gradient.to_dense()
        gradient = real(gradient)
        gradient = gradient.float() if gradient.itemsize < 4 else gradient
        is_bias = before and before.weights.ndim > 1 and parameter.shape == before.weights.shape[:1]
        return cls(real(parameter), gradient, state, group, before.state if before and is_bias else None)


def real(tensor: Tensor) -> Tensor:
    """A complex vector stays a vector, so that it is treated as a real one is."""
    if not tensor.is_complex():
        return tensor
    pairs = torch.view_as_real(tensor.resolve_conj())
    return pairs.flatten() if tensor.ndim < 2 else pairs


def gradient_lengths(layers: Sequence[Layer]) -> list[float]:
    if not layers:
        return []
    norms = torch._foreach_norm([g.values() if g.is_sparse else g for _, g, *_ in layers])
    device = norms[0].device
    return torch.stack([norm.to(device) for norm in norms]).tolist()


def start(layer: Layer, plan: Plan, model: rates.Model) -> None:
    weights, gradient, state, *_ = layer
    state.clear()
    blank = weights.new_zeros(matrix_shape(weights), dtype=gradient.dtype)
    state.update(rates.start(weights, model), momentum=blank, squares=blank.clone())
    state.update(step=0, power=0.0, mean_power=0.0)
    if weights.dtype != gradient.dtype:
        state["remainder"] = torch.zeros_like(weights, dtype=torch.bfloat16)
    if gradient.is_sparse:
        state["last_seen"] = weights.new_zeros(len(weights), 1, dtype=torch.int32)
    elif weights.ndim > 1:
        Eigenbasis.start(state, gradient.reshape(blank.shape), plan)
    if model.tiny and not gradient.is_sparse:
        state["gains"] = torch.ones_like(blank)


def needs_start(state: dict[str, Any], length: float) -> bool:
    """If it is new; or if its first gradient, which had no usual length to be cut to, proves an outlier."""
    return not state or (state["step"] <= FIRST_STEPS and 0 < OUTLIER * length < math.sqrt(state["power"]))


@torch.inference_mode()  # It spares each small operation some bookkeeping.
def update(layers: Sequence[Layer], lengths: Sequence[float], share: float) -> None:
    """Step each layer, given its gradient's length, at this ``share`` of the schedule."""
    layers = [clipped(layer, length) for layer, length in zip(layers, lengths, strict=True)]
    together = []
    for layer in layers:
        if "last_seen" in layer.state:
            update_sparse(layer, share)
        elif is_long(layer):
            update_in_blocks(layer, share)
        else:
            together.append(layer)
    for batch in batches(together):
        update_dense(batch, share)


def weight_of_newest(memory: float, step: int) -> float:
    """In a moving average that has no bias towards its start at zero."""
    return (1 - memory) / (1 - memory**step)


def clipped(layer: Layer, length: float) -> Layer:
    """Count the step, and follow the gradient's mean square: the recent one, and that of the whole run."""
    state = layer.state
    state["step"] += 1
    if length > (limit := CLIP * math.sqrt(state["power"])) > 0:
        layer, length = layer._replace(gradient=layer.gradient * (limit / length)), limit
    state["power"] += (length * length - state["power"]) * weight_of_newest(MEMORY, state["step"])
    state["mean_power"] += (state["power"] - state["mean_power"]) / state["step"]
    rates.fade(state)
    return layer


def batches(layers: Sequence[Layer]) -> Iterator[list[Layer]]:
    """Runs of layers with the same device, precision and age."""
    batch: list[Layer] = []
    kind, size = None, 0
    for layer in layers:
        gradient = layer.gradient
        size += gradient.numel()
        last, kind = kind, (gradient.device, gradient.dtype, layer.state["step"])
        if batch and (kind != last or size > (CPU_BLOCK if gradient.is_cpu else DEVICE_BLOCK)):
            yield batch
            batch, size = [], gradient.numel()
        batch.append(layer)
    if batch:
        yield batch


def damping(layer: Layer) -> float:
    usual = math.sqrt(layer.state["power"] / layer.weights.numel())
    return max(DAMPING * usual, math.sqrt(torch.finfo(layer.gradient.dtype).tiny))


def adam(
    layers: Sequence[Layer],
    gradients: list[Tensor],
    momenta: list[Tensor],
    squares: list[Tensor],
    share: float,
) -> tuple[Sequence[Tensor], list[list[float]]]:
    """Adam's directions for rotated gradients, and the products by which the gains adapt.

    The directions are in units of ``LOOK_AHEAD``, which saves a pass over the weights.
    """
    step = layers[0].state["step"]
    torch._foreach_mul_(squares, 1 - (newest := weight_of_newest(MEMORY, step)))
    torch._foreach_addcmul_(squares, gradients, gradients, newest)
    scales = torch._foreach_sqrt(squares)
    torch._foreach_add_(scales, [damping(layer) for layer in layers])
    directions = torch._foreach_div(gradients, scales)
    agreements = products(directions, momenta, gradients)
    for layer, direction, momentum, scale in zip(layers, directions, momenta, scales, strict=True):
        if "gains" in layer.state:
            rates.adapt_entries(layer.state["gains"], direction, momentum / scale, share)
    torch._foreach_lerp_(momenta, gradients, weight_of_newest(rates.MOMENTUM, step))
    torch._foreach_addcdiv_(directions, momenta, scales, (1 - LOOK_AHEAD) / LOOK_AHEAD)
    return directions, agreements


def update_dense(layers: Sequence[Layer], share: float) -> None:
    momenta, squares = ([layer.state[name] for layer in layers] for name in ("momentum", "squares"))
    bases = [Eigenbasis(layer.state, layer.gradient.dtype) for layer in layers]
    gradients = [
        basis.rotate(layer.gradient.reshape_as(momentum))
        for basis, layer, momentum in zip(bases, layers, momenta, strict=True)
    ]
    found = adam(layers, gradients, momenta, squares, share)
    for layer, basis, G, direction, agreement in zip(layers, bases, gradients, *found, strict=True):
        rate, decay = choose(layer, agreement, share)
        if "gains" in layer.state:
            direction.mul_(layer.state["gains"])
        direction = basis.rotate(direction, back=True)
        move(layer.weights, layer.state.get("remainder"), direction, rate * LOOK_AHEAD, 1 - decay)
        basis.follow(G)


def is_long(layer: Layer) -> bool:
    """Whether it outgrows a CPU's cache, and has rows that can be stepped apart."""
    weights = layer.weights
    large = weights.numel() >= 2 * CPU_BLOCK and weights.ndim > 1 and weights.is_cpu
    return large and "rows_rotation" not in layer.state


def update_in_blocks(layer: Layer, share: float) -> None:
    """The same step, a few rows at a time. The gain is then a step behind."""
    weights, gradient, state, *_ = layer
    basis, (count, length) = Eigenbasis(state, gradient.dtype), matrix_shape(weights)
    rate, decay = choose(layer, state.get("agreement", (0.0, 0.0)), share)
    total, height = [0.0, 0.0], max(CPU_BLOCK // length, 1)
    for first in range(0, count, height):
        rows = slice(first, first + height)
        G = basis.rotate(gradient[rows].flatten(1))
        (direction,), (dots,) = adam([layer], [G], [state["momentum"][rows]], [state["squares"][rows]], share)
        total = [total[0] + dots[0], total[1] + dots[1]]
        remainder = state["remainder"][rows] if "remainder" in state else None
        move(weights[rows], remainder, basis.rotate(direction, back=True), rate * LOOK_AHEAD, 1 - decay)
        basis.follow(G, whole=rows.stop >= count)
    state["agreement"] = total


def update_sparse(layer: Layer, share: float) -> None:
    """Touches only the rows that have a gradient. Each first catches up on the steps that it sat out.

    A row takes at once the whole distance that momentum would have spread over the steps to come.
    """
    weights, gradient, state, *_ = layer
    gradient = (gradient if gradient.is_sparse else gradient.to_sparse(1)).coalesce()
    rows, step = gradient.indices()[0], state["step"]
    G = gradient.values().reshape(len(rows), state["squares"].shape[1])
    gap = (step - state["last_seen"][rows]).to(G.dtype)
    squares = (state["squares"][rows] * MEMORY**gap).addcmul_(G, G, value=1 - MEMORY)
    direction = G / (squares / (1 - MEMORY**step)).sqrt_().add_(damping(layer))
    momentum = state["momentum"][rows] * rates.MOMENTUM ** (gap - 1)
    rate, decay = choose(layer, products([direction], [momentum], [G])[0], share)
    state["momentum"][rows] = momentum.lerp_(G, 1 - rates.MOMENTUM)
    state["squares"][rows], state["last_seen"][rows] = squares, step
    touched, remainder = weights[rows], state["remainder"][rows] if "remainder" in state else None
    move(touched, remainder, direction, rate, ((1 - decay) ** gap).view(-1, *[1] * (weights.ndim - 1)))
    weights[rows] = touched
    if remainder is not None:
        state["remainder"][rows] = remainder


def products(directions: Sequence[Tensor], *others: Sequence[Tensor]) -> list[list[float]]:
    """Each direction's dot products with its entries in the other lists, fetched from the device at once."""
    flat = [direction.reshape(-1) for direction in directions]
    dots = [each.dot(other[k].reshape(-1)) for k, each in enumerate(flat) for other in others]
    return torch.stack(dots).view(len(flat), -1).tolist()


def choose(layer: Layer, agreement: Sequence[float], share: float) -> tuple[float, float]:
    """The rate, which is negative for an ascent, and the share by which the weights decay."""
    state, group = layer.state, layer.group
    rates.adapt(state, agreement[0], agreement[1], pace=share)
    share *= float(group["lr"]) * group["rate_scale"] * min(1.0, state["step"] / state["warm_up"])
    rate = state["rate"] = rates.choose(state, share, layer.partner)
    if group["weight_decay"] is None:
        decay = rates.default_decay(state, share) if layer.weights.ndim > 1 else 0.0
    else:
        # A gain above 1 is for weights that must grow, and more decay would hold them back.
        decay = -math.expm1(-group["weight_decay"] * rate / max(state["gain"], 1.0))
    return -rate if group["maximize"] else rate, decay


def move(weights: Tensor, remainder: Tensor | None, direction: Tensor, rate: float, kept: Any) -> None:
    """``w ← kept w - rate direction``. 16-bit weights carry what they round off, as in Kahan's summation."""
    exact = weights if remainder is None else weights.float().add_(remainder)
    if isinstance(kept, Tensor) or kept != 1:
        exact.mul_(kept)
    exact.add_(direction.view_as(weights), alpha=-rate)
    if remainder is not None:
        remainder.copy_(exact.sub_(weights.copy_(exact)))
