"""One thread's share of the rows, and the products that a fit needs of it.

Every product is of the *design*: the rows less their centre, then a column of ones. So coefficients have
shape ``(columns + 1, outputs)``, and their last row is the score at the centre.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.models.linear import kernels
from steepest.models.losses import loss_and_slopes
from steepest.tables.rows import Matrix

Array: TypeAlias = NDArray[np.float64]

# Numbers in a tile that is centred and then multiplied: half a typical level-2 cache.
TILE = 2**15
# Below this share of entries off their centre, adding pairs one by one beats a dense product.
PAIRS_DENSITY = 0.15


class Chunk:
    """Rows with their targets, shape ``(targets, rows)``, and weights. ``compiled`` allows Numba."""

    def __init__(self, X: Matrix, centre: Array, y: Array, weights: Array | None, compiled: bool) -> None:
        self.X, self.centre, self.y, self.compiled = X, centre, y, compiled
        self.weighted = weights is not None
        self.weights = np.ones(X.shape[0]) if weights is None and not compiled else weights

    def row_weights(self) -> Array:
        return np.ones(self.X.shape[0]) if self.weights is None else self.weights

    def tiles(self, least: int = 64) -> Iterator[tuple[slice, Array]]:
        """Spans of at least ``least`` rows, each with its design as a dense, transposed array."""
        raise NotImplementedError

    def scores(self, coefficients: Array) -> Array:
        """Shape ``(outputs, rows)``."""
        raise NotImplementedError

    def combine(self, factors: Array) -> Array:
        """The sum of the rows times each row of ``factors``, shaped like coefficients."""
        raise NotImplementedError

    def squares(self, weights: Array) -> Array:
        """The weighted sum of squares of each centred column."""
        raise NotImplementedError

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        """``AᵀWA``, where ``A`` is the design followed by the rows of ``extra`` as further columns."""
        raise NotImplementedError

    def select(self, columns: Any) -> "Chunk":
        """A copy with only these columns."""
        weights = self.weights if self.weighted else None
        return type(self)(self.X[:, columns], self.centre[columns], self.y, weights, self.compiled)

    def sweep(self, loss: int, coefficients: Array) -> tuple[float, Array, Array]:
        """The sums of the loss and of its gradient, and each row's weighted slopes."""
        slopes = self.scores(coefficients)
        return self.loss(loss, slopes), self.combine(slopes), slopes

    def loss(self, loss: int, scores: Array) -> float:
        """The sum of the loss. The scores are overwritten by the weighted slopes."""
        if not self.compiled:
            return loss_and_slopes(loss, scores, self.y, self.weights)
        return kernels.block_loss(loss, scores, frozen(self.y), frozen(self.row_weights()))

    def add_pairs(self, kernel: Any, parts: tuple[Any, ...], weights: Any, extra: Array | None) -> Array:
        """The Gram matrix from a kernel that visits only non-zero entries."""
        ones = np.ones((1, self.X.shape[0]))
        extra = ones if extra is None else np.vstack([ones, extra])
        lower = np.zeros((len(self.centre) + len(extra),) * 2)
        kernel(*map(frozen, (*parts, extra, ones[0] if weights is None else weights)), lower)
        gram = lower + lower.T
        np.fill_diagonal(gram, lower.diagonal())
        return gram


class DenseChunk(Chunk):
    """A view of an array's rows. Only a tile at a time is ever centred or made float64."""

    far = True
    """Whether products must centre first. False once no column's centre is known to dwarf its spread."""
    density = 1.0
    """The share of entries that differ from their centre."""
    whole: tuple[Any, bool, int] | None = None
    """The contiguous matrix that this is a view of, as the kernels take it."""

    def tiles(self, least: int = 64, spare: int = 0) -> Iterator[tuple[slice, Array]]:
        """Spans of rows with their design, transposed, and ``spare`` more rows. The buffer is reused."""
        count, width = self.X.shape
        height = min(max(TILE // (width + 1), least), count)
        # NumPy is quick only along long runs of memory.
        order: Any = "F" if width >= 32 and self.X.strides[1] < self.X.strides[0] else "C"
        buffer = np.empty((width + 1 + spare, height), order=order)
        for top in range(0, count, height or 1):
            tile = buffer[:, : min(height, count - top)]
            np.subtract(self.X[top : top + height].T, self.centre[:, None], out=tile[:width])
            tile[width] = 1.0
            yield slice(top, top + height), tile

    def scores(self, coefficients: Array) -> Array:
        if self.direct:
            scores = coefficients[:-1].T @ self.X.T
            scores += (coefficients[-1] - self.centre @ coefficients[:-1])[:, None]
            return scores
        return np.hstack([coefficients.T @ tile for _, tile in self.tiles()])

    def combine(self, factors: Array) -> Array:
        if self.direct:
            totals = factors.sum(axis=1)
            return np.vstack([(factors @ self.X).T - np.outer(self.centre, totals), totals])
        return sum(tile @ factors[:, span].T for span, tile in self.tiles())  # type: ignore[return-value]

    @property
    def direct(self) -> bool:
        return not self.far and self.whole is not None and self.X.dtype == np.float64

    def squares(self, weights: Array) -> Array:
        return sum(np.square(tile, out=tile) @ weights[span] for span, tile in self.tiles(8))[:-1]  # type: ignore[index]

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        if self.compiled and self.density < PAIRS_DENSITY and self.X.flags.c_contiguous:
            return self.add_pairs(kernels.pairs_of_dense, (self.X, self.centre), weights, extra)
        gram: Any = 0.0
        for span, tile in self.tiles(512, 0 if extra is None else len(extra)):
            if extra is not None:
                tile[-len(extra) :] = extra[:, span]
            if weights is not None:
                tile *= np.sqrt(weights[span])
            gram += tile @ tile.T
        return gram

    def sweep(self, loss: int, coefficients: Array) -> tuple[float, Array, Array]:
        if not self.compiled or self.whole is None or coefficients.shape[1] > 1:
            return super().sweep(loss, coefficients)
        slopes, gradient = np.empty(len(self.X)), np.zeros(len(coefficients))
        w, y, weights = frozen(coefficients[:, 0]), frozen(self.y[0]), frozen(self.row_weights())
        value = kernels.sweep(*self.whole, frozen(self.centre), w, loss, y, weights, slopes, gradient)
        return value, gradient[:, None], slopes[None]

    def squared_lengths(self, scales: Array) -> Array:
        """Each row's ``1 + Σ scaleⱼ·(xⱼ − centreⱼ)²``."""
        lengths = np.ones(len(self.X))
        whole = self.whole or (frozen(self.X), False, 0)
        kernels.squared_lengths(*whole, frozen(self.centre), frozen(scales), lengths)
        return lengths

    def take(self, index: NDArray[np.intp]) -> "DenseChunk":
        """A copy of some rows, without their weights."""
        chunk = DenseChunk(self.X[index], self.centre, self.y[:, index], None, self.compiled)
        chunk.density = self.density
        return chunk


class SmallChunk(DenseChunk):
    """So few rows that their design is kept whole, and each product is one call."""

    def __init__(self, X: Matrix, centre: Array, y: Array, weights: Array | None, compiled: bool) -> None:
        super().__init__(X, centre, y, weights, compiled)
        self.design = np.empty((len(centre) + 1, len(X)))
        np.subtract(X.T, centre[:, None], out=self.design[:-1])
        self.design[-1] = 1.0

    def scores(self, coefficients: Array) -> Array:
        return coefficients.T @ self.design

    def combine(self, factors: Array) -> Array:
        return self.design @ factors.T

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        design = self.design if extra is None else np.concatenate([self.design, extra])
        if weights is not None:
            design = design * np.sqrt(weights)
        return design @ design.T


class SparseChunk(Chunk):
    """CSR rows, already centred: a centre is not zero only where most of its column is stored."""

    def tiles(self, least: int = 64) -> Iterator[tuple[slice, Array]]:
        for top in range(0, self.X.shape[0], least):
            tile = self.X[top : top + least].toarray().T
            yield slice(top, top + least), np.vstack([tile, np.ones(tile.shape[1])])

    def scores(self, coefficients: Array) -> Array:
        return np.add((self.X @ coefficients[:-1]).T, coefficients[-1][:, None], order="C")

    def combine(self, factors: Array) -> Array:
        return np.vstack([self.X.T @ factors.T, factors.sum(axis=1)])

    def squares(self, weights: Array) -> Array:
        return weights @ self.X.power(2)

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        X = self.X
        if self.compiled:
            return self.add_pairs(kernels.pairs_of_sparse, (X.indptr, X.indices, X.data), weights, extra)
        from scipy import sparse

        columns = np.ones((1, X.shape[0])) if extra is None else np.vstack([np.ones(X.shape[0]), extra])
        design = sparse.hstack([X, sparse.csr_array(columns.T)], format="csr")
        return (design.T @ (design if weights is None else design.multiply(weights[:, None]))).toarray()


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous read-only view. Numba would compile again for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
