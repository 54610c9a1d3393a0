"""Estimates of the Lagrangian's Hessian, each of which can solve its own quadratic program."""

from collections import deque
from typing import Any

import numpy as np
from scipy import sparse

from steepest.descent.line import Vector
from steepest.functions.constrained.matrices import MOST_DENSE, Matrix
from steepest.functions.constrained.quadratic import Solution, solve_quadratic

# The curvature along a step may fall to this share of the estimate, so that the estimate stays positive.
DAMPING = 0.2
# Added to the scaled Hessian, so that its factor stays well conditioned.
RIDGE = 1e-11
# Each step that is remembered adds two dense rows to the sparse program.
MEMORY = 5
# The first step may show a curvature as low as this share of the guess, and be believed.
FIRST_GUESS = 1e-2


def inverse_factor(matrix: Vector) -> Vector:
    """``Z`` with ``ZᵀZ`` the inverse of a positive definite matrix, or failing that, of its diagonal."""
    lengths = abs(matrix.diagonal()) ** -0.5
    even = matrix * lengths * lengths[:, None]
    even.flat[:: len(lengths) + 1] += RIDGE
    try:
        # Not SciPy's, whose BLAS has threads of its own that fight NumPy's for the cores.
        return np.linalg.inv(np.linalg.cholesky(even)) * lengths
    except np.linalg.LinAlgError:
        return np.diag(lengths)


class Hessian:
    """Positive definite. Where no step has gone, each variable's curvature is ``height / size²``."""

    diagonal: Vector
    height: Any

    def __init__(self, height: float, size: Vector) -> None:
        self.height, self.diagonal, self.fresh = height, height / size**2, True

    def times(self, vector: Vector) -> Vector:
        raise NotImplementedError

    def learn(self, step: Vector, change: Vector, size: Vector) -> None:
        raise NotImplementedError

    def solve(self, gradient: Vector, matrix: Matrix, lower: Vector, upper: Vector) -> Solution | None:
        """The quadratic program, in variables that make ``diagonal`` 1."""
        raise NotImplementedError

    def update(self, step: Vector, change: Vector, size: Vector) -> None:
        """Learn from a step and the change in the gradient, damped if that shows too little curvature.

        Powell, "A fast algorithm for nonlinearly constrained optimization calculations" (1978).
        """
        product, found = self.times(step), step @ change
        if not (0 < step @ product < np.inf and np.isfinite(found)):
            return
        if self.fresh and found > 0:
            product = product * np.maximum(found / (step @ product), FIRST_GUESS)
        if found < DAMPING * (expected := step @ product):
            change = product + (1 - DAMPING) * expected / (expected - found) * (change - product)
        self.learn(step, change, size)
        self.fresh = False

    def blend(self, old: Any, new: Any) -> Any:
        """A height that follows the steps, without swinging as each of them does."""
        return new if self.fresh else np.sqrt(old) * np.sqrt(new)


class BFGS(Hessian):
    """A full matrix. Its inverse is kept as ``V H₀ Vᵀ + C``, so that ``H₀`` can follow the scales."""

    def __init__(self, height: float, size: Vector) -> None:
        super().__init__(height, size)
        self.matrix, self.identity = np.diag(self.diagonal), np.eye(len(size))
        self.carried, self.learnt = self.identity, np.zeros_like(self.identity)

    def times(self, vector: Vector) -> Vector:
        return self.matrix @ vector

    def learn(self, step: Vector, change: Vector, size: Vector) -> None:
        self.height = self.blend(self.height, step @ change / np.sum((step / size) ** 2))
        column = step[:, None] / (step @ change)
        # Each is multiplied by I − s yᵀ / sᵀy, on one side or on both.
        self.carried = self.carried - column * (change @ self.carried)
        learnt = self.learnt - column * (change @ self.learnt)
        self.learnt = learnt - (column * (learnt @ change)).T + column * step
        rest = self.carried * size
        inverse = rest @ rest.T / self.height + self.learnt
        root = inverse_factor(inverse)
        if np.isfinite(root).all():
            self.matrix = root.T @ root
            self.diagonal = self.matrix.diagonal()

    def solve(self, gradient: Vector, matrix: Matrix, lower: Vector, upper: Vector) -> Solution | None:
        units = self.diagonal**-0.5
        hessian = self.matrix * units * units[:, None] + RIDGE * self.identity
        return solve_quadratic(hessian, gradient, matrix, lower, upper)


class LBFGS(Hessian):
    """A diagonal and the last few steps: ``D½ (I + Q Λ Qᵀ) D½``, with orthonormal columns in ``Q``.

    Many variables are often all of one kind, and then their sizes are no guide to their curvatures. So ``D``
    comes from equal, first or present sizes, whichever best turns the steps into the gradient's changes.
    """

    def __init__(self, height: float, size: Vector) -> None:
        super().__init__(height, size)
        self.pairs: deque[tuple[Vector, Vector]] = deque(maxlen=MEMORY)
        self.first, self.misfits = size, np.zeros(3)
        self.vectors, self.values = np.zeros((len(size), 0)), np.zeros(0)

    def times(self, vector: Vector) -> Vector:
        root = np.sqrt(self.diagonal)
        return root * (root * vector + self.vectors @ (self.values * ((root * vector) @ self.vectors)))

    def learn(self, step: Vector, change: Vector, size: Vector) -> None:
        self.pairs.append((step, change))
        sizes = np.array([np.full(len(size), size.mean()), self.first, size])
        lengths = np.sum((step / sizes) ** 2, axis=1)
        self.misfits += np.log(lengths) + np.log(np.sum((change * sizes)[:, step != 0] ** 2, axis=1))
        self.height, best = self.blend(self.height, step @ change / lengths), self.misfits.argmin()
        self.diagonal = self.height[best] / sizes[best] ** 2
        root, columns, signs = np.sqrt(self.diagonal), np.zeros((len(step), 0)), np.zeros(0)
        for moved, changed in self.pairs:
            moved, changed = moved * root, changed / root
            product = moved + columns @ (signs * (moved @ columns))
            new = changed / np.sqrt(moved @ changed), product / np.sqrt(abs(moved @ product))
            columns, signs = np.column_stack([columns, *new]), np.append(signs, (1.0, -1.0))
        basis, triangle = np.linalg.qr(columns)
        values, rotation = np.linalg.eigh(triangle * signs @ triangle.T)
        self.vectors, self.values = basis @ rotation, np.maximum(values, np.sqrt(RIDGE) - 1)

    def solve(self, gradient: Vector, matrix: Matrix, lower: Vector, upper: Vector) -> Solution | None:
        """Variables that cannot move are left out, which often leaves a small program."""
        count = len(gradient)
        free = (lower[:count] != 0) | (upper[:count] != 0)
        kept = np.append(free, np.ones(len(lower) - count, bool))
        vectors, rest = self.vectors[free], (gradient[free], matrix[:, free], lower[kept], upper[kept])
        if not len(vectors):
            return None
        if max(len(vectors), matrix.shape[0]) <= MOST_DENSE:
            hessian = np.eye(len(vectors)) + vectors * self.values @ vectors.T
            found = solve_quadratic(hessian, rest[0], rest[1].toarray(), *rest[2:])
        else:
            found = solve_lifted(vectors, self.values, *rest)
        if found is None:
            return None
        step, multipliers = np.zeros(count), np.zeros(len(lower))
        step[free], multipliers[kept] = found
        return Solution(step, multipliers)


def solve_lifted(
    vectors: Vector, values: Vector, gradient: Vector, matrix: Matrix, lower: Vector, upper: Vector
) -> Solution | None:
    """The program with the Hessian ``I + Q Λ Qᵀ``, kept sparse and convex by a variable for each column.

    Where ``λ > 0`` it is tied to ``t = √λ qᵀd`` and costs ``½t²``. Where ``λ < 0`` it is free and costs
    ``½t² − t√−λ qᵀd``, whose least value is ``½λ(qᵀd)²``.
    """
    count, extra, raised = len(gradient), len(values), values > 0
    columns = vectors * np.sqrt(abs(values))
    coupling = sparse.csr_array(columns * ~raised)
    hessian = sparse.block_array([[sparse.eye_array(count), -coupling], [None, sparse.eye_array(extra)]])
    ties = [sparse.csr_array(columns.T[raised]), sparse.csr_array(-np.eye(extra)[raised])]
    matrix = sparse.block_array([[matrix, None], ties], format="csr")
    lower, upper = (
        np.concatenate([side[:count], np.full(extra, far), side[count:], np.zeros(raised.sum())])
        for side, far in ((lower, -np.inf), (upper, np.inf))
    )
    found = solve_quadratic(hessian, np.append(gradient, np.zeros(extra)), matrix, lower, upper)
    if found is None:
        return None
    own = np.delete(found.multipliers, np.s_[count : count + extra])
    return Solution(found.step[:count], own[: len(own) - raised.sum()])
