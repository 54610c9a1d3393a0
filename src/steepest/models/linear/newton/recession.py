"""Finding a direction of recession: one that lowers some rows' loss for ever and raises none.

Newton's steps along such a direction stay about 1 in score while all others die away. The pairs of a row and
a rival class that a step still moves are set aside, and the step is cut down to what leaves the rest exactly
alone. If that favours some pairs and harms none, it is proof; otherwise it is cut down again.
"""

from typing import Any

import numpy as np

from steepest.descent.factor import factorize, least_norm
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.sparse import SparseChunk
from steepest.models.linear.curvature import softmax_hessian
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import FLAT_IN_TRIANGLE, stacked_triangle
from steepest.models.losses import Loss

# A step that raises a margin by this much is still moving it.
MOVING = 0.05
# A margin, or a column's part in one, this small beside those that move is rounding.
STILL = 1e-6
# A step is cut down at most this many times.
CUTS = 3
# The rounding in a score, as a share of the usual size of its terms, and how far a move must clear it.
ROUNDING, CLEAR = 1e-14, 1e3


def row_margins(chunk: Chunk, loss: Loss, direction: Array) -> tuple[Array, Any]:
    margins, counted = loss.margins(chunk.scores(direction), chunk.y)
    return margins, counted & (chunk.row_weights() > 0)[None]


def count_pairs(chunk: Chunk, loss: Loss, direction: Array, moving: float, noise: float = 0.0) -> Array:
    """The pairs that a direction moves forward, the others, and those of them that it moves back."""
    margins, counted = row_margins(chunk, loss, direction)
    kinds = margins > moving + CLEAR * noise, margins <= moving, margins < -STILL * moving - noise
    return np.array([np.count_nonzero(counted & kind) for kind in kinds])


def _hessian_of_rest(chunk: Chunk, loss: Loss, step: Array) -> Array:
    margins, counted = row_margins(chunk, loss, step)
    kept = ~(counted & (margins > MOVING)) * (chunk.row_weights() > 0) * 1.0
    if not loss.coupled:
        return chunk.gram(kept[0])
    return softmax_hessian(chunk.with_targets(chunk.y, weighted=False), kept)


def cut_by_gram(objective: Objective, direction: Array) -> Array:
    design = objective.design
    rest = objective.with_penalty(
        design.sum(_hessian_of_rest, objective.loss, direction, order=direction.size)
    )
    # What the rest hold of a mixture of columns may be only rounding beside one usual row's part.
    least = objective.each(design.gram.diagonal()[: len(direction)]) * design.mixed
    factor = factorize(rest, sizes=np.maximum(rest.diagonal(), least))
    return (factor.flat @ direction.ravel()[factor.axes.diagonal() == 0]).reshape(direction.shape)


def cut_by_qr(objective: Objective, direction: Array) -> Array:
    """For one output, where columns are too nearly dependent for a Gram matrix."""
    triangle = objective.design.sum(_triangle_of_rest, objective.loss, direction, add=stacked_triangle)
    if not objective.intercept:
        triangle = np.vstack([triangle, np.abs(triangle).max() * np.eye(len(direction))[-1]])
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1.0
    _, values, turn = np.linalg.svd(triangle / lengths)
    flat = turn[np.count_nonzero(values > FLAT_IN_TRIANGLE) :]
    return flat.T @ (flat @ (direction * lengths[:, None])) / lengths[:, None]


def _triangle_of_rest(chunk: Chunk, loss: Loss, step: Array) -> Array:
    margins, counted = row_margins(chunk, loss, step)
    kept = (counted & (margins <= MOVING))[0]
    return stacked_triangle((tile * kept[span]).T for span, tile in chunk.tiles(4 * len(step)))


def recession(
    objective: Objective, direction: Array, collinear: Array | None, cut: Any = cut_by_gram
) -> Array | None:
    design, loss = objective.design, objective.loss
    forward, _, back = design.sum(count_pairs, loss, direction, MOVING)
    for _ in range(CUTS):
        if not forward:
            return None
        direction = cut(objective, direction)
        noise = ROUNDING * float(
            np.sqrt(design.gram.diagonal()[: len(direction)]) @ np.abs(direction).max(axis=1)
        )
        forward, _, back = design.sum(count_pairs, loss, direction, MOVING, noise)
        if not back:
            break
    if back or not forward:
        return None
    if direction.shape[1] > 1:
        direction -= direction.mean(axis=1, keepdims=True)
    return direction if collinear is None else least_norm(direction, collinear, objective.scales)


def one_sided_columns(objective: Objective) -> Array | None:
    """With no Hessian to search in: the columns that leave their centre one way, and never in some class."""
    sizes, total, signed = objective.design.sum(_sums_by_class, objective.loss, objective.shape[1])
    found = (sizes == 0).any(axis=1) & (total > 0) & np.isclose(np.abs(signed), total, 1e-12, 0)
    return np.append(found, False)[:, None] * 1.0 if found.any() else None


def _sums_by_class(chunk: Chunk, loss: Loss, classes: int) -> tuple[Array, ...]:
    """Each column's summed size over each class, and its summed size and sum over all the rows.

    With one output, the two classes are the rows that resist a rising score, and those that resist a fall.
    """
    if loss.coupled:
        members = np.arange(classes)[:, None] == chunk.y
    else:
        members = np.array([[1], [-1]]) != loss.sides(chunk.y)
    members = np.vstack([members, np.ones(members.shape[1])]) * chunk.row_weights()
    if isinstance(chunk, SparseChunk):
        sizes = abs(chunk.X).T @ members.T
    else:
        sizes = sum(np.abs(tile[:-1]) @ members[:, span].T for span, tile in chunk.tiles())
    return sizes[:, :-1], sizes[:, -1], chunk.combine(members[-1:])[:-1, 0]
