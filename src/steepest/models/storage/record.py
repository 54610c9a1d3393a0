"""A fitted record as a JSON header and named arrays, and back."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.descent.result import Result
from steepest.descent.verdict import Status
from steepest.models.fitted import Fitted, History, Layer
from steepest.models.losses import describe, restore
from steepest.models.pieces import Pieces
from steepest.models.settings import Penalty
from steepest.models.storage.checks import check_agreement, numbers, texts, typed
from steepest.models.storage.notes import checked_notes, shareable
from steepest.tables.encode import Encoder

PIECE_ARRAYS = Pieces._fields[1:]


def header_of(fitted: Fitted) -> dict[str, Any]:
    result, penalty, classes = fitted.result, fitted.penalty, fitted.classes
    return {
        "task": fitted.task,
        "loss": fitted.loss and describe(fitted.loss),
        "layers": len(fitted.layers),
        "pieces_of": fitted.pieces and fitted.pieces.inputs,
        "activation": fitted.activation,
        "fit_intercept": bool(fitted.fit_intercept),
        "penalty": {"l1": float(penalty.l1), "l2": float(penalty.l2), "positive": bool(penalty.positive)},
        "result": {
            "status": result.status.value,
            "message": result.message,
            "variables": list(result.variables),
            "fun": float(result.fun),
            **{count: int(getattr(result, count)) for count in ("nit", "nfev", "njev")},
        },
        "target": fitted.target,
        "output_names": list(fitted.output_names),
        "classes": classes.tolist() if classes is not None and classes.dtype.hasobject else None,
        "names": list(fitted.names),
        "encoder": fitted.encoder and fitted.encoder.to_dict(),
        # Checked now too, so that no file is written that would not load.
        "notes": shareable(checked_notes(json.loads(json.dumps(fitted.notes)))),
    }


def arrays_of(fitted: Fitted) -> dict[str, NDArray[Any]]:
    arrays: dict[str, Any] = {
        "history/training": np.array(fitted.history.training, dtype=float),
        "history/held_out": np.array(fitted.history.held_out, dtype=float),
        **{f"statistics/{name}": sums for name, sums in fitted.statistics.items()},
    }
    for index, layer in enumerate(fitted.layers):
        arrays |= {f"weights/{index}": layer.weights, f"bias/{index}": layer.bias}
    if fitted.pieces:
        arrays |= {f"pieces/{part}": getattr(fitted.pieces, part) for part in PIECE_ARRAYS}
    if fitted.penalty.scales is not None:
        arrays["penalty/scales"] = fitted.penalty.scales
    if fitted.classes is not None and not fitted.classes.dtype.hasobject:
        arrays["classes"] = fitted.classes
    return {name: np.asarray(array) for name, array in arrays.items()}


def record_from(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Fitted:
    result, penalty, classes = header["result"], header["penalty"], header["classes"]
    scales = arrays.get("penalty/scales")
    fitted = Fitted(
        header["task"],
        [
            Layer(numbers(arrays[f"weights/{index}"], 2), numbers(arrays[f"bias/{index}"], 1))
            for index in range(header["layers"])
        ],
        Result(
            x=None,
            jac=None,
            fun=typed(result["fun"], float),
            status=Status(result["status"]),
            message=typed(result["message"], str),
            variables=texts(result["variables"]),
            **{count: typed(result[count], int) for count in ("nit", "nfev", "njev")},
        ),
        activation=header["activation"],
        penalty=Penalty(
            typed(penalty["l1"], float),
            typed(penalty["l2"], float),
            None if scales is None else numbers(scales, 1),
            typed(penalty["positive"], bool),
        ),
        fit_intercept=typed(header["fit_intercept"], bool),
        loss=None if header["loss"] is None else restore(header["loss"]),
        history=History(
            *(numbers(arrays[f"history/{part}"], 1).tolist() for part in ("training", "held_out"))
        ),
        statistics={
            name.removeprefix("statistics/"): numbers(array, array.ndim)
            for name, array in arrays.items()
            if name.startswith("statistics/")
        },
        names=texts(header["names"]),
        target=typed(header["target"], str),
        output_names=texts(header["output_names"]),
        classes=arrays.get("classes") if classes is None else np.array(classes, dtype=object),
        encoder=None if header["encoder"] is None else Encoder.from_dict(header["encoder"]),
        notes=checked_notes(header["notes"]),
    )
    if header["pieces_of"] is not None:
        parts = (numbers(arrays[f"pieces/{part}"], 1) for part in PIECE_ARRAYS)
        fitted.pieces = Pieces(typed(header["pieces_of"], int), *parts)
    check_agreement(fitted)
    return fitted
