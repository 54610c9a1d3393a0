"""One thread's share of the rows, and the products that a fit needs of it.

Every product is of the *design*: the rows less their centre, then a column of ones. So coefficients have
shape ``(columns + 1, outputs)``, and their last row is the score at the centre.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.models.losses import SQUARED, loss_and_slopes
from steepest.tables.rows import Matrix

Array: TypeAlias = NDArray[Any]

# Numbers in a tile that is centred and then multiplied: half a typical level-2 cache.
TILE = 2**15
# Below this share of entries off their centre, adding pairs one by one beats a dense product.
PAIRS_DENSITY, PAIRS_WIDTH = 0.15, 64
# The widths past which BLAS beats the kernels at a Gram matrix, and at a gradient in Fortran order.
GRAM_WIDTH, SWEEP_WIDTH = 160, 2048


class Chunk:
    """Rows with their targets, shape ``(targets, rows)``, and weights. ``compiled`` allows Numba."""

    density = 1.0
    """The share of entries that differ from their centre."""

    def __init__(self, X: Matrix, centre: Array, y: Array, weights: Array | None, compiled: bool) -> None:
        self.X, self.centre, self.y, self.compiled = X, centre, y, compiled
        self.weighted = weights is not None
        self.weights: Any = np.ones(X.shape[0]) if weights is None and not compiled else weights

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

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """The weighted sums of each centred column, and of its squares."""
        return self.combine(weights[None])[:-1, 0], self.squares(weights)

    def sweep(
        self, loss: int, coefficients: Array, probes: Any = None, keep: bool = True
    ) -> tuple[float, Array, Array]:
        """The sums of the loss and of its gradient, and each row's weighted slopes.

        The scores of the columns of ``probes`` follow the slopes. Without ``keep``, both may be left out.
        """
        slopes = self.scores(coefficients)
        value, gradient = self.loss(loss, slopes), self.combine(slopes)
        return value, gradient, slopes if probes is None else np.vstack([slopes, self.scores(probes)])

    def loss(self, loss: int, scores: Array) -> float:
        """The sum of the loss. The scores are overwritten by the weighted slopes."""
        if not self.compiled:
            return loss_and_slopes(loss, scores, self.y, self.weights)
        return load("kernels").block_loss(loss, scores, frozen(self.y), frozen(self.row_weights()))

    def compiled_gram(self, name: str, rows: Any, weights: Any, extra: Array | None, lanes: int = 1) -> Array:
        extra = np.empty((0, self.X.shape[0])) if extra is None else extra
        size = len(self.centre) + 1 + len(extra)
        gram = np.zeros((padded(size, lanes),) * 2)
        getattr(load("grams"), name)(rows, frozen(extra), _weights(weights), gram)
        return gram[:size, :size]


class DenseChunk(Chunk):
    """A view of an array's rows. Only a tile at a time is ever centred or made float64."""

    far = True
    """Whether products must centre first. False once no column's centre is known to dwarf its spread."""

    @cached_property
    def source(self) -> tuple[Any, int, bool, Array] | None:
        """The rows as the kernels take them, if either the rows or the columns are runs of memory."""
        X, size = self.X, self.X.itemsize
        down, across = X.strides
        by_column = across != size or (down == size and X.shape[1] == 1)
        stride, run = (across, down) if by_column else (down, across)
        if not (self.compiled and X.size and X.flags.aligned and run == size and stride >= 0):
            return None
        span = 1 + ((X.shape[0] - 1) * down + (X.shape[1] - 1) * across) // size
        cells = frozen(X.ravel("K") if X.flags.forc else np.lib.stride_tricks.as_strided(X, (span,), (size,)))
        return cells, stride // size, by_column, frozen(self.centre)

    @property
    def fused(self) -> bool:
        """Whether the kernels are the quickest way through these rows."""
        return self.source is not None and (len(self.centre) <= SWEEP_WIDTH or not self.source[2])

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
        if self.fused:
            return self.sweep(SQUARED, coefficients[:, :0], coefficients)[2]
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
        return (
            not self.far
            and self.compiled
            and self.X.dtype == np.float64
            and self.X.itemsize in self.X.strides
        )

    def squares(self, weights: Array) -> Array:
        return self.moments(weights)[1]

    def moments(self, weights: Array) -> tuple[Array, Array]:
        columns = len(self.centre)
        if self.fused:
            sums, squares = load("kernels").moments(self.source, frozen(weights))
        else:
            sums, squares = np.zeros((2, columns + 1))
            for span, tile in self.tiles():
                sums += tile @ weights[span]
                squares += np.square(tile, out=tile) @ weights[span]
        return sums[:columns], squares[:columns]

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        columns, extra = len(self.centre), np.empty((0, len(self.X))) if extra is None else extra
        size = columns + 1 + len(extra)
        if self.source is not None and self.density < PAIRS_DENSITY and columns > PAIRS_WIDTH:
            return self.compiled_gram("pairs_of_dense", self.source, weights, extra)
        if self.source is not None and size <= GRAM_WIDTH:
            return self.compiled_gram("dense_gram", self.source, weights, extra, lanes=8)
        gram = np.zeros((size, size))
        for span, tile in self.tiles(1024, len(extra)):
            tile[columns + 1 :] = extra[:, span]
            if weights is not None:
                tile *= np.sqrt(weights[span])
            gram += tile @ tile.T
        return gram

    def sweep(
        self, loss: int, coefficients: Array, probes: Any = None, keep: bool = True
    ) -> tuple[float, Array, Array]:
        if not self.fused:
            return super().sweep(loss, coefficients, probes)
        vectors = coefficients if probes is None else np.concatenate([coefficients, probes], axis=1)
        gradient, kept = np.zeros(coefficients.shape), np.empty((vectors.shape[1] * keep, len(self.X)))
        value = load("kernels").sweep(
            self.source, frozen(vectors), loss, frozen(self.y), _weights(self.weights), gradient, kept
        )
        return value, gradient, kept

    def take(self, index: Any, weights: Array | None = None) -> "DenseChunk":
        """Some of the rows, with their part of ``weights``."""
        weights = None if weights is None else weights[index]
        chunk = DenseChunk(self.X[index], self.centre, self.y[:, index], weights, self.compiled)
        chunk.density, chunk.far = self.density, self.far
        return chunk


class SmallChunk(DenseChunk):
    """So few rows that their design is kept whole, and each product is one call."""

    def __init__(self, X: Matrix, centre: Array, y: Array, weights: Array | None, compiled: bool) -> None:
        super().__init__(X, centre, y, weights, compiled)
        self.design = np.empty((len(centre) + 1, len(X)))
        np.subtract(X.T, centre[:, None], out=self.design[:-1])
        self.design[-1] = 1.0

    def scores(self, coefficients: Array) -> Array:
        return coefficients.T.dot(self.design)

    def squares(self, weights: Array) -> Array:
        return np.square(self.design[:-1]).dot(weights)

    moments, sweep = Chunk.moments, Chunk.sweep

    def combine(self, factors: Array) -> Array:
        return self.design.dot(factors.T)

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        design = self.design if extra is None else np.concatenate([self.design, extra])
        if weights is None:
            return design.dot(design.T)
        return (design * weights).dot(design.T)


class SparseChunk(Chunk):
    """CSR rows, already centred: a centre is not zero only where most of its column is stored."""

    @cached_property
    def source(self) -> tuple[Any, ...]:
        return tuple(map(frozen, (self.X.indptr, self.X.indices, self.X.data)))

    @cached_property
    def transposed(self) -> Any:
        return sparse_view("csc", self.X.shape[::-1], self.X.indptr, self.X.indices, self.X.data)

    def tiles(self, least: int = 64) -> Iterator[tuple[slice, Array]]:
        for top in range(0, self.X.shape[0], least):
            tile = self.X[top : top + least].toarray().T
            yield slice(top, top + least), np.vstack([tile, np.ones(tile.shape[1])])

    def scores(self, coefficients: Array) -> Array:
        return np.add((self.X @ coefficients[:-1]).T, coefficients[-1][:, None], order="C")

    def combine(self, factors: Array) -> Array:
        return np.vstack([self.transposed @ factors.T, factors.sum(axis=1)])

    def squares(self, weights: Array) -> Array:
        X = self.X
        return sparse_view("csc", X.shape[::-1], X.indptr, X.indices, np.square(X.data)) @ weights

    def gram(self, weights: Array | None, extra: Array | None = None) -> Array:
        return self.compiled_gram("pairs_of_sparse", self.source, weights, extra)


def sparse_view(form: str, shape: tuple[int, int], starts: Any, indices: Any, data: Any) -> Any:
    """A sparse array of these very arrays. SciPy's constructor would copy a small part of a larger one."""
    view = getattr(import_module("scipy.sparse"), f"{form}_array")(shape)
    view.indptr, view.indices, view.data = starts, indices, data
    return view


@cache
def load(module: str) -> Any:
    """A module of kernels, which is imported late because it imports Numba."""
    return import_module(f"steepest.models.linear.{module}")


def padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _weights(weights: Array | None) -> Array:
    return frozen(np.empty(0) if weights is None else weights)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous read-only view. Numba would compile again for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
