"""Gradients, Jacobians and Hessian products of PyTorch functions."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steepest.descent.line import Vector
from steepest.functions.problem.trees import Keyed, Slot, TreeLayout

# Rows or columns of a Jacobian that go through the graph together. Each takes the memory of a backward pass.
BATCH = 64


@dataclass
class Holder:
    """Stands for a module, which holds its parameters itself."""

    module: nn.Module
    named: Keyed

    def __call__(self, _: list[Any]) -> nn.Module:
        return self.module


@dataclass
class Fields:
    kind: Any

    def __call__(self, values: list[Any]) -> Any:
        return self.kind(*values)


def children(part: Any) -> tuple[dict[str, Any], Callable[[list[Any]], Any]] | None:
    """The named parts of a module or a named tuple, and how to put them together."""
    if isinstance(part, nn.Module):
        parameters = {name: p for name, p in part.named_parameters() if p.requires_grad}
        return parameters, Holder(part, Keyed(list(parameters)))
    return (part._asdict(), Fields(type(part))) if hasattr(part, "_asdict") else None


def numbers(part: Any) -> Any:
    """A tensor as a NumPy array. None for anything else, and for a frozen parameter."""
    if not isinstance(part, Tensor) or (isinstance(part, nn.Parameter) and not part.requires_grad):
        return None
    return (part.float() if part.dtype == torch.bfloat16 else part).numpy(force=True)


def like(array: Any, slot: Slot, double: bool = False) -> Tensor:
    """A copy, on the device of the slot's example and in its precision."""
    example = torch.as_tensor(slot.example)
    dtype = torch.result_type(example, 1.0)
    dtype = torch.promote_types(dtype, torch.float64) if double else dtype
    return torch.from_numpy(np.asarray(array)).to(example.device, dtype, copy=True)


def deliver(layout: TreeLayout, w: Vector) -> Any:
    """``x`` at the end of a run. A module's parameters are set to it, as PyTorch's optimizers leave them."""
    with torch.no_grad():
        arrays = [like(*pair) for pair in zip(layout.parts(w), layout.slots, strict=True)]
        pairs = zip((slot.example for slot in layout.slots), arrays, strict=True)
        return layout.build([p.copy_(array) if isinstance(p, nn.Parameter) else array for p, array in pairs])


def joined(tensors: Sequence[Tensor], lead: int = 0) -> Tensor:
    """Flat but for the ``lead`` axes, with each complex number as two real ones."""
    real = [torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in tensors]
    flat = [t.reshape(*t.shape[:lead], -1) for t in real]
    return flat[0] if len(flat) == 1 else torch.cat(flat, lead)


def plain(answer: Any) -> Any:
    """What a function returned, with NumPy's arrays for tensors."""
    if isinstance(answer, dict):
        return {key: plain(part) for key, part in answer.items()}
    if isinstance(answer, list | tuple):
        return (list if isinstance(answer, list) else tuple)(map(plain, answer))
    return numbers(answer.detach()) if isinstance(answer, Tensor) else answer


class Derivatives:
    """``fun(x, *args)`` and its derivatives, at flat vectors. ``double`` runs it in double precision."""

    def __init__(self, fun: Callable[..., Any], args: Any, layout: TreeLayout, double: bool) -> None:
        self.fun, self.args, self.layout, self.double = fun, args, layout, double
        self.is_closure = False
        """Whether it takes no ``x``, and reads the module's parameters where they are."""
        if all(isinstance(slot.example, nn.Parameter) for slot in layout.slots):
            with suppress(TypeError, ValueError):
                required = [p for p in inspect.signature(fun).parameters.values() if p.default is p.empty]
                self.is_closure = len(required) == len(args) and not inspect.signature(fun).bind(*args).kwargs
        self.batched = self.forward = True

    @contextmanager
    def variables(self, w: Vector, traced: bool) -> Iterator[list[Tensor]]:
        """Tensors that hold ``w``. A module's parameters are lent, and get their own values back."""
        layout, lent, tensors = self.layout, [], []
        with torch.inference_mode(False), torch.enable_grad():
            try:
                for part, slot in zip(layout.parts(w), layout.slots, strict=True):
                    tensor = like(part, slot, self.double)
                    if isinstance(p := slot.example, nn.Parameter):
                        lent.append((p, p.data))
                        p.data, tensor = tensor, p
                    tensors.append(tensor if tensor is p else tensor.requires_grad_(traced))
                yield tensors
            finally:
                for p, data in lent:
                    p.data = data

    def run(self, tensors: list[Tensor]) -> Any:
        return self.fun(*self.args) if self.is_closure else self.fun(self.layout.build(tensors), *self.args)

    def output(self, tensors: list[Tensor]) -> Tensor:
        answer = self.run(tensors)
        if isinstance(answer, list | tuple):
            return joined([torch.as_tensor(part) for part in answer])
        return answer.reshape(-1)

    def value(self, w: Vector) -> Any:
        with self.variables(w, traced=False) as tensors:
            return plain(self.run(tensors))

    def value_and_gradient(self, w: Vector) -> tuple[Any, Vector]:
        with self.variables(w, traced=True) as tensors:
            value = self.run(tensors).reshape(())
            gradients = torch.autograd.grad(value.real, tensors, materialize_grads=True)
            return value.item(), joined(gradients).double().numpy(force=True)

    def hessian_product(self, w: Vector, move: Vector) -> Vector:
        with self.variables(w, traced=True) as tensors:
            gradients = torch.autograd.grad(
                self.run(tensors).real, tensors, create_graph=True, materialize_grads=True
            )
            gradient = joined(gradients)
            slope = gradient @ torch.from_numpy(move).to(gradient)
            if not slope.requires_grad:
                return np.zeros(len(w))
            return (
                joined(torch.autograd.grad(slope, tensors, materialize_grads=True)).double().numpy(force=True)
            )

    def jacobian(self, w: Vector) -> Vector:
        with self.variables(w, traced=True) as tensors:
            values = self.output(tensors)
            if self.forward and len(values) > len(w):
                # Jᵀu is linear in u, and its own Jacobian is Jᵀ: a pass for each variable, not each value.
                try:
                    u = torch.zeros_like(values, requires_grad=True)
                    pulled = torch.autograd.grad(
                        values, tensors, u, create_graph=True, materialize_grads=True
                    )
                    return self.rows(joined(pulled), [u]).T
                except RuntimeError:  # An operation has no second derivative.
                    self.forward = False
            return self.rows(values, tensors)

    def rows(self, values: Tensor, tensors: list[Tensor]) -> Vector:
        def pull(weights: Tensor) -> Tensor:
            found = torch.autograd.grad(values, tensors, weights, retain_graph=True, allow_unused=True)
            return joined(
                [torch.zeros_like(t) if g is None else g for g, t in zip(found, tensors, strict=True)]
            )

        blocks, places = [], torch.arange(len(values), device=values.device)
        for chosen in places.split(BATCH):
            weights = (chosen[:, None] == places).to(values.dtype)
            if self.batched:
                try:
                    blocks.append(torch.vmap(pull)(weights))
                    continue
                except RuntimeError:  # An operation cannot be vectorised.
                    self.batched = False
            blocks.append(torch.stack([pull(row) for row in weights]))
        return torch.cat(blocks).double().numpy(force=True)
