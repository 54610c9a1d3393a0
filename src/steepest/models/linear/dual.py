"""A start for sparse rows under a firm penalty, as with normalised text: ascent on the dual, a row at a time.

At the minimum, ``λ·w`` is the mean of the rows times minus their slopes. Keeping those factors, the duals,
and correcting one row's at a time gains about as much in a pass as L-BFGS does in five.
"""

import numpy as np

from steepest.models.linear.chunks import Array, frozen, load, padded
from steepest.models.linear.design import centred_csr
from steepest.models.linear.objective import Objective
from steepest.tables.rows import Block

# Rows whose duals move their own scores more than this many times over make for slow passes.
MAX_LEVERAGE = 8.0
# The intercept acts as one more column, with this share of a row's squared length.
LEVER = 0.1
MAX_SWEEPS = 40
# Sweeps end when the duals' squared error has shrunk by this factor, or by less than this in one sweep.
SETTLED, TOO_SLOW = 1e-7, 0.8


def dual_start(objective: Objective, null: Array) -> Array | None:
    """Coefficients near the minimum, from the intercept-only ones; None where the method does not suit."""
    design, block, ridge = objective.design, objective.design.rows, objective.ridge[:-1]
    if not (
        isinstance(block, Block) and design.sparse and not design.small and 0 < ridge.min() == ridge.max()
    ):
        return None
    X = centred_csr(block.X, design.centre)
    lengths = X.power(2).sum(axis=1)
    reach = (np.ones(design.count) if block.weights is None else block.weights) / (design.weight * ridge[0])
    if not 0 < reach @ lengths < MAX_LEVERAGE * design.count:
        return None
    lever = LEVER * float(lengths.mean()) * objective.intercept
    size, outputs = objective.shape
    w, duals = _aligned_zeros(size, padded(outputs, 4)), np.zeros((design.count, outputs))
    w[:, :outputs] = null
    rows, y = tuple(map(frozen, (X.indptr, X.indices, X.data))), frozen(block.y.reshape(design.count, -1).T)
    rng, lengths = np.random.default_rng(0), lengths + lever
    errors: list[float] = []
    for _ in range(MAX_SWEEPS):
        order = rng.permutation(design.count)
        errors.append(
            load("sparse_kernels").dual_sweep(rows, objective.loss, y, order, reach, lengths, lever, duals, w)
        )
        if not errors[-1] > SETTLED * errors[0] or (len(errors) > 3 and errors[-1] > TOO_SLOW * errors[-2]):
            break
        # The column's penalty pulls the intercept to where it last was, and so fades as that settles.
        w[-1, :outputs] += lever * (reach @ duals)
    return w[:, :outputs]


def _aligned_zeros(rows: int, columns: int) -> Array:
    """Starting on a cache line, so that a row of eight numbers takes one line and not two."""
    spare = np.zeros(rows * columns + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: rows * columns].reshape(rows, columns)
