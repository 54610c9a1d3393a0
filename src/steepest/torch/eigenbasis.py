"""The leading eigenvectors of a matrix gradient's row and column covariances, by subspace iteration.

Scaling each entry of the gradient in these two bases is SOAP (Vyas and others, 2024). Here only the leading
``rank`` vectors are followed, and reflections complete them to a rotation, so that the work for each weight
does not grow with the width of the layer.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Plan(NamedTuple):
    """The vectors to follow on a side, the axes that turn, and the steps from one sketch to the next."""

    rank: int
    axes: tuple[int, ...]
    sketch_every: int


SIDES = ("rows", "columns")
# More vectors than this gained nothing on the benchmark.
SMALL_PLAN = Plan(rank=32, axes=(0, 1), sketch_every=1)
# A large model's time goes to arithmetic, not to Python, so only the inputs' side turns: it gains most.
LARGE_MODEL, LARGE_PLAN = 750_000, Plan(rank=16, axes=(1,), sketch_every=3)
# Up to this side, one product with the whole rotation is quicker than two with its reflections.
MOST_DENSE = 64
# Bases take three 16-bit numbers for each weight, which keeps the whole state within twice Adam's.
ROOM_PER_WEIGHT = 3
# Even the smallest model may have this many (16 kB), so that a linear one has its whole covariance.
LEAST_ROOM = 8192
# The share of the covariance that is kept from one step to the next.
MEMORY = 0.9
# The bases are renewed after this share of the steps so far, within these limits, since they settle.
RENEWAL, SOONEST, LATEST = 0.1, 3, 15


def matrix_shape(tensor: Tensor) -> tuple[int, int]:
    """A filter counts as a matrix with a row for each output channel, and a vector as one row."""
    return (len(tensor), math.prod(tensor.shape[1:])) if tensor.ndim > 1 else (1, tensor.numel())


def is_dense(size: int, rank: int) -> bool:
    return size <= min(2 * rank, MOST_DENSE)


def plan_for(matrices: Sequence[Tensor]) -> Plan:
    """The most that these matrices together have time and room for."""
    weights = sum(matrix.numel() for matrix in matrices)
    most = LARGE_PLAN if weights > LARGE_MODEL else SMALL_PLAN
    sizes = [size for matrix in matrices for axis in most.axes if (size := matrix_shape(matrix)[axis]) > 1]

    def needed(rank: int) -> int:
        return sum(size * (min(rank, size) + (size if is_dense(size, rank) else 2 * rank)) for size in sizes)

    room = max(ROOM_PER_WEIGHT * weights, LEAST_ROOM)
    return most._replace(rank=next(rank for rank in range(most.rank, -1, -1) if needed(rank) <= room))


class Rotation(NamedTuple):
    """An orthogonal Q: the matrix itself, or V and W stacked, for ``Q = I - W Vᵀ`` (the compact WY form)."""

    factors: Tensor

    @classmethod
    def onto(cls, vectors: Tensor) -> "Rotation":
        """One whose leading columns are ``vectors``, made orthonormal in their order."""
        if is_dense(*vectors.shape):
            return cls(torch.linalg.qr(vectors, mode="complete").Q)
        packed, scales = torch.geqrf(vectors)
        V = packed.tril(-1).fill_diagonal_(1)
        T = torch.linalg.solve_triangular(
            scales[:, None] * (V.T @ V), scales.diag(), upper=True, unitriangular=True
        )
        return cls(torch.stack([V, V @ T]))

    def apply(self, G: Tensor, axis: int = 0, back: bool = False, spare: bool = False) -> Tensor:
        """``Qᵀ G`` on axis 0 and ``G Q`` on axis 1, or the inverse. It may overwrite a ``spare`` G."""
        if self.factors.ndim == 2:
            Q = self.factors if back != axis else self.factors.T
            return G.mm(Q) if axis else Q.mm(G)
        V, W = self.factors.unbind()
        if back:
            V, W = W, V
        subtract = G.addmm_ if spare else G.addmm
        return subtract(G.mm(W), V.T, alpha=-1) if axis else subtract(V, W.T.mm(G), alpha=-1)


class Eigenbasis:
    """A view of one parameter's state, with its rotations in the gradient's precision."""

    def __init__(self, state: dict[str, Any], dtype: torch.dtype) -> None:
        self.state = state
        self.parts: dict[int, Tensor] = {}
        self.rotations = {
            axis: Rotation(state[f"{side}_rotation"].to(dtype))
            for axis, side in enumerate(SIDES)
            if f"{side}_rotation" in state
        }

    @classmethod
    def start(cls, state: dict[str, Any], G: Tensor, plan: Plan) -> None:
        """Fit the bases to the first gradient."""
        # Not the axes, since those of dead units would never turn. The user's random stream is left alone.
        generator = torch.Generator().manual_seed(0)
        state.update(sketch_every=plan.sketch_every, renewed=0)
        for axis in plan.axes:
            side, size = SIDES[axis], G.shape[axis]
            if size > 1 and plan.rank:
                vectors = torch.randn(size, min(plan.rank, size), generator=generator, device="cpu").to(G)
                state[f"{side}_rotation"] = compact(Rotation.onto(vectors).factors)
                state[f"{side}_sketch"] = torch.zeros_like(vectors, dtype=torch.bfloat16)
        for _ in range(2):
            basis = cls(state, G.dtype)
            basis.observe(basis.rotate(G))
            basis.renew(1)

    def rotate(self, G: Tensor, back: bool = False) -> Tensor:
        """Into the bases, leaving G as it is; or ``back``, which may overwrite it."""
        for turned, (axis, rotation) in enumerate(self.rotations.items()):
            G = rotation.apply(G, axis, back, spare=back or turned > 0)
        return G

    def follow(self, rotated: Tensor, whole: bool = True) -> None:
        """Learn from this step's gradient, or from some of its rows. It is ``whole`` with the last."""
        state, step = self.state, self.state["step"]
        if self.rotations and step % state["sketch_every"] == 0:
            self.observe(rotated, whole)
            age = step - state["renewed"]
            if whole and age >= min(max(RENEWAL * step, SOONEST), LATEST):
                self.renew(age)
                state["renewed"] = step

    def observe(self, rotated: Tensor, whole: bool = True) -> None:
        """Add to the sketches, which are the leading columns of the covariances in the present bases."""
        for axis in self.rotations:
            sketch, G = self.state[f"{SIDES[axis]}_sketch"], rotated.T if axis else rotated
            part = G.mm(G[: sketch.shape[1]].T)
            if axis in self.parts:
                part.add_(self.parts.pop(axis))
            if whole:
                sketch.add_(part)
            else:  # Many small parts would be lost in the sketch's few digits.
                self.parts[axis] = part

    def renew(self, steps: int) -> None:
        """One step of subspace iteration, after this many of training."""
        for axis, old in self.rotations.items():
            side = SIDES[axis]
            sketch = self.state[f"{side}_sketch"].to(old.factors.dtype)
            rank = sketch.shape[1]
            order = sketch.diagonal().argsort(descending=True, stable=True)
            axes = torch.eye(*sketch.shape, dtype=sketch.dtype, device=sketch.device)
            both = old.apply(torch.cat([sketch, axes], 1), back=True)
            # Scaled, since the factorisation squares what are already squares.
            scale = sketch.abs().max() + torch.finfo(sketch.dtype).tiny
            new = Rotation.onto(both.index_select(1, order) / scale)
            sketch, overlap = new.apply(both).split(rank, 1)
            self.state[f"{side}_sketch"].copy_(sketch.mm(overlap[:rank].T).mul_(math.pow(MEMORY, steps)))
            self.state[f"{side}_rotation"].copy_(new.factors)
            momentum = old.apply(self.state["momentum"], axis, back=True, spare=True)
            self.state["momentum"].copy_(new.apply(momentum, axis, spare=True))
            for name in self.state.keys() & {"squares", "gains"}:
                leading = self.state[name].narrow(axis, 0, rank)
                leading.copy_(leading.index_select(axis, order))


def compact(factors: Tensor) -> Tensor:
    """At half the width. A rotation's entries are near 1 at most, so they need digits and not range."""
    return factors.to(torch.float32 if factors.dtype == torch.float64 else torch.float16).contiguous()
