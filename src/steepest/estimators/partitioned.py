"""Dask arrays and frames as an estimator's input. Each partition is checked and encoded where it is kept."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from steepest.estimators import inputs, targets
from steepest.estimators.training import Reading, Training
from steepest.models.fitted import Fitted, History
from steepest.tables import cluster, partitions
from steepest.tables.encode import Encoder
from steepest.tables.rows import Block, Matrix

EXAMPLE_ROWS = 100
# One partition's rows of X, and of each other argument, by name.
Part: TypeAlias = dict[str, Any]


def read(
    X: Any, y: Any, sample_weight: Any, how: Reading, offset: Any = None, groups: Any = None
) -> Training:
    """As `training.read`, with rows that stay on the workers."""
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has {X.ndim} dimension(s).")
    scale, sample_weight = (sample_weight, None) if np.isscalar(sample_weight) else (None, sample_weight)
    joined = partitions.join(X, {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups})
    if not len(joined):
        raise ValueError("X has no rows.")
    encoder = how.encoder
    learn = encoder is None and (not isinstance(X, da.Array) or how.categorical is not None)
    joined = replace(joined, parts=cluster.derive(_checked, joined.parts, shared=(scale, learn)))
    if learn:
        (example,) = cluster.on_each(_example, joined.parts[:1])
        codes = inputs.code_columns(example, how.categorical)
        encoder = Encoder.learn_pieces(
            joined,
            example,
            categorical=codes,
            all_levels=not how.reference,
            objects_as_text=not isinstance(X, da.Array),
        )
    width = len(encoder.names) if encoder else X.shape[1]
    classes = class_weights = None
    if how.classify:
        found = cluster.on_each(_class_totals, joined.parts)
        labels, index = targets.classes_of(np.concatenate([labels for labels, _ in found]))
        totals = np.bincount(index, np.concatenate([totals for _, totals in found]))
        factors, kept = targets.weigh_classes(labels, totals, how.class_weight)
        classes, (task, outputs) = labels[kept], targets.task_for(labels[kept])
        class_weights = factors[kept]
        response: Callable[..., Any] = partial(_labels, classes=labels, factors=factors, kept=kept)
    else:
        task, outputs = "regression", np.shape(y)[1] if np.ndim(y) > 1 else 1
        response = targets.numbers
    blocks = cluster.derive(_fields, joined.parts, joined.starts, shared=(response, encoder, width))
    rows = cluster.Partitioned(blocks, (len(joined), width))
    targets.require_weight(weight := sum(rows.map(_weight)))
    return Training(
        rows, task, outputs, weight, classes, encoder, *targets.names_of(y), _is_column(y), class_weights
    )


def apply(method: Callable[..., Any], fitted: Fitted, X: Any, owner: str, **per_row: Any) -> da.Array:
    """``method(fitted, X, **per_row)`` on each partition, as a lazy array."""
    job, like = _job(method, fitted, owner)
    lengths: Any
    if any(values is not None for values in per_row.values()):
        joined = partitions.join(X, per_row)
        answers, lengths = [job.later(part) for part in joined.parts], joined.lengths
    else:
        X = partitions.whole_rows(X)
        answers = [job.later({"X": part}) for part in np.ravel(X.to_delayed())]
        lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(answers)
    return da.concatenate(
        [
            da.from_delayed(answer, (length, *like.shape[1:]), like.dtype)
            for answer, length in zip(answers, lengths, strict=True)
        ]
    )


def to_score(fitted: Fitted, X: Any, y: Any, sample_weight: Any, owner: str, **per_row: Any) -> list[Any]:
    """The predictions, ``y`` and the weights as local arrays, with their rows in step."""
    joined = partitions.join(X, {"y": y, "sample_weight": sample_weight, **per_row})
    found = cluster.on_each(_with_truth, joined.parts, shared=(_job(Fitted.predict, fitted, owner)[0],))
    return [None if each[0] is None else np.concatenate(each) for each in zip(*found, strict=True)]


def _job(method: Callable[..., Any], fitted: Fitted, owner: str) -> tuple[cluster.Job, NDArray[Any]]:
    # One row of zeros tells the type and the shape of the answer.
    like = method(fitted, np.zeros((1, fitted.inputs)))
    return cluster.Job(_apply, (method, replace(fitted, history=History(), rows=None), like[:0], owner)), like


def _apply(part: Part, method: Any, fitted: Fitted, empty: Any, owner: str) -> Matrix:
    if not part["X"].shape[0]:
        return empty
    X = inputs.encode(part["X"], fitted.encoder, fitted.inputs, owner)
    return method(fitted, X, **{name: np.asarray(values) for name, values in part.items() if name != "X"})


def _with_truth(part: Part, job: cluster.Job) -> tuple[Any, ...]:
    rest = dict(part)
    y, weights = rest.pop("y"), rest.pop("sample_weight", None)
    return job(rest), np.asarray(y), None if weights is None else np.asarray(weights)


def _is_column(y: Any) -> bool:
    return np.ndim(y) == 2 and np.shape(y)[1] == 1


def _checked(part: Part, scale: float | None, as_frame: bool) -> Part:
    X = inputs.as_frame(part["X"]) if as_frame else part["X"]
    return part | {"X": X, "sample_weight": targets.row_weights(part.get("sample_weight", scale), X.shape[0])}


def _example(part: Part) -> Any:
    """Enough rows to tell each column's kind, even where pandas holds it as objects."""
    return part["X"].head(EXAMPLE_ROWS)


def _class_totals(part: Part) -> tuple[NDArray[Any], NDArray[Any]]:
    classes, index = targets.classes_of(targets.flat_labels(part["y"]))
    return classes, np.bincount(index, part["sample_weight"])


def _labels(y: Any, weights: Any, classes: NDArray[Any], factors: Any, kept: Any) -> tuple[Any, Any]:
    own, index = targets.classes_of(np.ravel(y))
    return targets.weigh_rows(np.searchsorted(classes, own)[index], weights, factors, kept)


def _fields(part: Part, start: int, response: Any, encoder: Encoder | None, width: int) -> dict[str, Any]:
    X = inputs.canonical(inputs.encode(part["X"], encoder, width, "the model"))
    y, weights = response(part["y"], part["sample_weight"])[:2]
    offset = targets.row_offsets(part.get("offset"), X.shape[0])
    groups = np.asarray(part["groups"]) if "groups" in part else None
    return vars(Block(X, y, weights, start, offset, groups))


def _weight(block: Block) -> float:
    return float(block.shape[0] if block.weights is None else block.weights.sum())
