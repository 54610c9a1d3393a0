"""Dask arrays and frames as an estimator's input. Each partition is checked and encoded where it is kept."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from steepest.estimators import inputs, targets
from steepest.estimators.training import Reading, Training
from steepest.models.fitted import Fitted
from steepest.tables import cluster
from steepest.tables.encode import Encoder
from steepest.tables.rows import Matrix

EXAMPLE_ROWS = 100


def read(X: Any, y: Any, sample_weight: Any, how: Reading) -> Training:
    """As `training.read`, with rows that stay on the workers."""
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has {X.ndim} dimension(s).")
    parts, lengths = cluster.filled(X)
    if not parts:
        raise ValueError("X has no rows.")
    ys = cluster.aligned(y, lengths, "y")
    weights = _weights(sample_weight, lengths)
    encoder = how.encoder
    if encoder is None and (not isinstance(X, da.Array) or how.categorical is not None):
        if isinstance(X, da.Array):
            parts = cluster.derive(inputs.as_frame, parts)
        (example,) = cluster.on_each(_example, parts[:1])
        encoder = Encoder.learn_pieces(
            cluster.PartitionedFrame(parts, weights, lengths),
            example,
            categorical=inputs.code_columns(example, how.categorical),
            all_levels=not how.reference,
        )
    width = len(encoder.names) if encoder else X.shape[1]
    matrices = cluster.derive(_matrix, parts, shared=(encoder, width))
    classes = None
    if how.classify:
        found = cluster.on_each(_class_totals, ys, weights)
        labels, index = targets.classes_of(np.concatenate([labels for labels, _ in found]))
        totals = np.bincount(index, np.concatenate([totals for _, totals in found]))
        factors, kept = targets.weigh_classes(labels, totals, how.class_weight)
        classes, (task, outputs) = labels[kept], targets.task_for(labels[kept])
        pairs = cluster.derive(_labels, ys, weights, shared=(labels, factors, kept))
    else:
        task, outputs = "regression", np.shape(y)[1] if np.ndim(y) > 1 else 1
        pairs = cluster.derive(_numbers, ys, weights)
    weight = sum(cluster.on_each(_weight, pairs))
    targets.require_weight(weight)
    rows = cluster.Partitioned(matrices, pairs, lengths, width)
    return Training(rows, task, outputs, weight, classes, encoder, *targets.names_of(y), _is_column(y))


def apply(method: Callable[..., Any], fitted: Fitted, X: Any, owner: str) -> da.Array:
    """A method of the record on each partition, as a lazy array."""
    width = len(fitted.layers[0].weights)
    # One row of zeros tells the type and the shape of the answer.
    like = method(fitted, np.zeros((1, width)))
    bare = Fitted(fitted.task, fitted.layers, fitted.result, fitted.activation, classes=fitted.classes)
    job = cluster.Job(_apply, (method, bare, fitted.encoder, like[:0], owner))
    X = cluster.whole_rows(X)
    parts = np.ravel(X.to_delayed())
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return da.concatenate(
        [
            da.from_delayed(job.later(part), (length, *like.shape[1:]), like.dtype)
            for part, length in zip(parts, lengths, strict=True)
        ]
    )


def _apply(X: Any, method: Any, fitted: Fitted, encoder: Encoder | None, empty: Any, owner: str) -> Matrix:
    width = len(fitted.layers[0].weights)
    return method(fitted, inputs.encode(X, encoder, width, owner)) if X.shape[0] else empty


def _weights(sample_weight: Any, lengths: list[int]) -> list[Any]:
    if sample_weight is None:
        return [None] * len(lengths)
    if np.isscalar(sample_weight):
        return cluster.derive(targets.row_weights, [sample_weight] * len(lengths), lengths)
    return cluster.derive(
        targets.row_weights, cluster.aligned(sample_weight, lengths, "sample_weight"), lengths
    )


def _is_column(y: Any) -> bool:
    return np.ndim(y) == 2 and np.shape(y)[1] == 1


def _example(frame: Any) -> Any:
    """Enough rows to tell each column's kind, even where pandas holds it as objects."""
    return frame.head(EXAMPLE_ROWS)


def _matrix(X: Any, encoder: Encoder | None, width: int) -> Matrix:
    return inputs.canonical(inputs.encode(X, encoder, width, "the model"))


def _class_totals(y: Any, weights: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    classes, index = targets.classes_of(targets.flat_labels(y))
    return classes, np.bincount(index, weights)


def _labels(y: Any, weights: Any, classes: NDArray[Any], factors: Any, kept: Any) -> tuple[Any, Any]:
    own, index = targets.classes_of(np.ravel(y))
    return targets.weigh_rows(np.searchsorted(classes, own)[index], weights, factors, kept)


def _numbers(y: Any, weights: Any) -> tuple[Any, Any]:
    return targets.numbers(y, weights)[:2]


def _weight(pair: tuple[Any, Any]) -> float:
    return float(len(pair[0]) if pair[1] is None else pair[1].sum())
