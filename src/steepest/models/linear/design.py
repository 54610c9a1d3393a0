"""The rows of a fit, and the one way to sum over them: on threads, in files or on a cluster."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from steepest.models.compiled.threads import single_threaded_blas, thread_map
from steepest.models.fitted import Layer
from steepest.models.linear.chunks import Array, Chunk, DenseChunk, SmallChunk, SparseChunk, sparse_view
from steepest.tables.rows import Block, Rows

# Up to this size NumPy takes a few milliseconds, and loading Numba would take a hundred times as long.
SMALL_ROWS = 5000
SMALL_ENTRIES = 2**17
# The entries that make a chunk worth a thread, and the rows that keep its temporaries small.
CHUNK_ENTRIES = 2**18
CHUNK_ROWS = 2**16
# Past four chunks, each is at least this large, so that the Python around a kernel hardly counts.
LARGE_CHUNK = 2**19
# The median of this many rows is within the bulk of each column, which is all that centring needs.
CENTRE_ROWS = 31


class Design:
    """Rows seen about a ``centre``, so that a column whose mean dwarfs its spread keeps its digits.

    Coefficients have shape ``(columns + 1, outputs)``; their last row is the score at the centre.
    """

    def __init__(self, rows: Rows, centred: bool = True, names: Sequence[str] = ()) -> None:
        self.rows, self.names = rows, names
        self.count, self.width = rows.shape
        blocks = [survey for survey in rows.map(_survey) if survey[0] > 0]
        if not blocks:
            raise ValueError("There is nothing to fit: no row has a weight above zero.")
        self.weight: float = sum(block[0] for block in blocks)
        self.lightest: float = min(block[1] for block in blocks)
        """The least weight of a row that has any."""
        _, _, centre, self.target_centre, self.density, self.sparse, self.epsilon = max(
            blocks, key=lambda block: block[0]
        )
        self.centre: Array = centre if centred else np.zeros(self.width)
        if not centred:
            self.target_centre, self.density = np.zeros_like(self.target_centre), 1.0
        self.small = self.count <= SMALL_ROWS and self.count * self.width <= SMALL_ENTRIES
        self.passes = 0
        self.chunks = split(rows, *self._layout()) if isinstance(rows, Block) else None

    def _layout(self) -> tuple[Array, float, bool]:
        return self.centre, self.density, self.small

    def sum(self, task: Callable[..., Any], *args: Any, add: Callable[..., Any] | None = None) -> Any:
        """One pass: the sum of ``task(chunk, *args)``, which returns an array or a tuple of them."""
        self.passes += 1
        add = add or _add
        if self.chunks is not None:
            return _sum_chunks(self.chunks, task, args, add)
        return add(self.rows.map(_sum_block, self._layout(), task, args, add))

    def combine(self, factors: Array) -> Array:
        """One pass over rows in memory: their sum times each row of ``factors``."""
        assert self.chunks is not None
        ends = np.cumsum([chunk.X.shape[0] for chunk in self.chunks])
        parts = dict(zip(self.chunks, np.split(factors, ends[:-1], axis=1), strict=True))
        return self.sum(lambda chunk: chunk.combine(parts[chunk]))

    def sample(self, count: int) -> Block:
        """About ``count`` rows from all over a block in memory, the same each time."""
        assert isinstance(self.rows, Block)
        return self.rows.take(
            np.sort((_spread(count) * self.count).astype(np.intp)) if count < self.count else slice(None)
        )

    def threads(self) -> AbstractContextManager[None]:
        """A context for a whole fit, which saves each pass from setting up the threads again."""
        if not self.small:
            import_module("scipy.linalg")  # It brings a BLAS of its own, which must be there to be limited.
        return nullcontext() if self.small and self.width < 32 else single_threaded_blas()

    def layer(self, coefficients: Array) -> Layer:
        """Coefficients in the data's own terms."""
        return Layer(coefficients[:-1], coefficients[-1] - self.centre @ coefficients[:-1])

    def coefficients(self, layer: Layer) -> Array:
        """The inverse of ``layer``."""
        return np.vstack([layer.weights, layer.bias + self.centre @ layer.weights])

    def name(self, column: int) -> str:
        return str(self.names[column]) if len(self.names) else f"x{column}"

    def refuse_not_finite(self) -> NoReturn:
        """Raise the error for a pass whose sums were not finite."""
        largest, target = self.sum(_largest, add=lambda parts: tuple(map(_peak, zip(*parts, strict=True))))
        if not np.isfinite(target):
            raise ValueError(f"The target y contains {_describe(target)}. Drop those rows.")
        column = int(np.argmax(largest))
        if np.isfinite(largest[column]):
            where = f"Column {self.name(column)!r}" if largest[column] > target else "The target y"
            size = max(largest[column], target)
            raise ValueError(f"{where} has values as large as {size:.1e}, too large to square. Rescale it.")
        raise ValueError(
            f"Column {self.name(column)!r} of X contains {_describe(largest[column])}. "
            "Fill or drop those cells."
        )


def split(block: Block, centre: Array, density: float, small: bool, pieces: int = 0) -> list[Chunk]:
    """Cut a block in a way that depends on its shape alone, so sums are the same on any number of threads."""
    X, (count, width) = block.X, block.shape
    y = block.y.reshape(count, -1).T
    dense = isinstance(X, np.ndarray)
    if small:
        return [SmallChunk(X if dense else X.toarray(), centre, y, block.weights, False)]
    if not dense:
        X = centred_csr(X, centre)
    pieces = pieces or _pieces(count, width, count * width if dense else X.nnz, dense)
    chunks: list[Chunk] = []
    for top, end in pairwise(sorted({count * piece // pieces for piece in range(pieces + 1)})):
        weights = None if block.weights is None else block.weights[top:end]
        part = X[top:end] if dense else _csr_view(X, top, end)
        chunks.append((DenseChunk if dense else SparseChunk)(part, centre, y[:, top:end], weights, True))
        chunks[-1].density = density
    return chunks


def _csr_view(X: Any, top: int, end: int) -> Any:
    starts, cells = X.indptr[top : end + 1], slice(X.indptr[top], X.indptr[end])
    return sparse_view("csr", (end - top, X.shape[1]), starts - starts[0], X.indices[cells], X.data[cells])


def _pieces(count: int, width: int, entries: int, dense: bool) -> int:
    """A power of two, so that threads get equal shares."""
    # Each chunk may return a width × width sum, so wide data is cut less finely.
    pieces = min((entries + 8 * count) // CHUNK_ENTRIES, max(count // (20 * width + 1), 4 if dense else 2))
    return 2 ** int(np.log2(max(min(pieces, max(4, entries // LARGE_CHUNK), 64), 2 * count // CHUNK_ROWS, 1)))


def centred_csr(X: Any, centre: Array) -> Any:
    from scipy import sparse

    known = X.format == "csr" and X.has_canonical_format and not centre.any()
    X = sparse.csr_array(X, dtype=np.float64)
    if centre.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    if not (known or X.has_canonical_format):
        X = X.copy()
        X.sum_duplicates()
    return X


def _survey(block: Block) -> tuple[Any, ...]:
    """A block's weight and least weight, the medians of a few rows and targets, and the share off them."""
    count = block.shape[0]
    weight = float(count if block.weights is None else block.weights.sum())
    if not weight > 0:
        return (0.0,)
    places = _PLACES * weight
    index = (
        places.astype(int) if block.weights is None else block.weights.cumsum().searchsorted(places, "right")
    )
    sparse = not isinstance(block.X, np.ndarray)
    centre, density = _sparse_centre(block.X, index) if sparse else _dense_centre(block.X[index])
    targets = block.y[index].reshape(CENTRE_ROWS, -1)
    targets.sort(axis=0)
    if np.count_nonzero(np.isfinite(centre)) < len(centre):
        centre[:] = 0.0
    lightest = 1.0 if block.weights is None else block.weights.min(where=block.weights > 0, initial=weight)
    epsilon = float(np.finfo(block.X.dtype).eps)
    return weight, lightest, centre, targets[CENTRE_ROWS // 2], density, sparse, epsilon


def _dense_centre(sample: Array) -> tuple[Array, float]:
    sample.sort(axis=0)
    centre = sample[CENTRE_ROWS // 2].astype(np.float64)
    return centre, np.count_nonzero(sample != centre) / max(sample.size, 1)


def _sparse_centre(X: Any, index: Array) -> tuple[Array, float]:
    """Zero but for columns that are stored in full, so that centring fills nothing in."""
    sample, centre = X[index].tocsr(), np.zeros(X.shape[1])
    full = np.flatnonzero(np.bincount(sample.indices, minlength=len(centre)) == CENTRE_ROWS)
    centre[full] = _dense_centre(sample[:, full].toarray())[0]
    return centre, max(X.nnz, 1) / max(X.shape[0] * X.shape[1], 1)


def _spread(count: int) -> Array:
    """Places in [0, 1). Steps of the golden ratio spread evenly, and fall into step with no cycle."""
    return np.arange(1, count + 1) * ((5**0.5 - 1) / 2) % 1


_PLACES = _spread(CENTRE_ROWS)


def _sum_block(block: Block, layout: Any, task: Any, args: Any, add: Any) -> Any:
    return _sum_chunks(split(block, *layout), task, args, add) if block.shape[0] else None


def _sum_chunks(chunks: list[Chunk], task: Any, args: Any, add: Any) -> Any:
    if len(chunks) == 1:
        return _run(task, args, chunks[0])
    with single_threaded_blas(), np.errstate(all="ignore"):
        return add(thread_map(partial(_run, task, args), chunks))


# Overflow and NaN show in the sums, where the caller looks for them.
@np.errstate(all="ignore")
def _run(task: Any, args: Any, chunk: Chunk) -> Any:
    return task(chunk, *args)


def _add(parts: Iterable[Any]) -> Any:
    """Add in order and in place, entry by entry for tuples."""
    total = None
    for part in parts:
        if total is None:
            total = part
        elif isinstance(part, tuple):
            total = tuple(_add(pair) for pair in zip(total, part, strict=True))
        elif part is not None:
            total += part
    return total


def _largest(chunk: Chunk) -> tuple[Array, Array]:
    if isinstance(chunk, DenseChunk):
        return np.maximum(chunk.X.max(axis=0), -chunk.X.min(axis=0)), np.abs(chunk.y).max()
    largest = np.zeros(chunk.X.shape[1])
    np.maximum.at(largest, chunk.X.indices, np.abs(chunk.X.data))
    return largest, np.abs(chunk.y).max()


def _peak(parts: Any) -> Any:
    return np.max(parts, axis=0)


def _describe(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity"
