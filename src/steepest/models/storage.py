"""The model file: a zip archive of one JSON header and plain ``.npy`` arrays. Nothing in it is run."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from tokenize import TokenError
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from steepest import __version__
from steepest.descent.result import Result
from steepest.descent.verdict import Status
from steepest.models.fitted import Fitted, History, Layer
from steepest.models.prediction import ACTIVATIONS
from steepest.models.settings import Penalty, Task
from steepest.tables.atomic import replacing
from steepest.tables.encode import Encoder

FORMAT, VERSION, HEADER = "steepest model", 1, "model.json"
# Far above any model that can be fitted here, yet safe to unpack. Parsed JSON takes ten times its size.
MAX_BYTES = 2**30
MAX_HEADER_BYTES = 2**27
# What zipfile, json, NumPy and the checks below raise on bytes that they cannot make sense of.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError, ArithmeticError),
    *(SyntaxError, TokenError, ValueError, TypeError, LookupError, AttributeError),
)


class ModelFileError(ValueError):
    """The file is not a model that this version can read."""


@dataclass
class Wrapper:
    """What an estimator adds to the record: plain JSON, and the arrays that it refers to by position."""

    description: dict[str, Any] = field(default_factory=dict)
    arrays: list[NDArray[Any]] = field(default_factory=list)


def save(fitted: Fitted, path: str | os.PathLike[str], wrapper: Wrapper | None = None) -> None:
    """Write the model without its rows. If that fails, an older file at ``path`` stays whole."""
    wrapper = wrapper or Wrapper()
    header = json.dumps(_header(fitted, wrapper), indent=1).encode()
    arrays = _arrays(fitted) | {f"estimator/{index}": array for index, array in enumerate(wrapper.arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        _check_size(path, len(header) + sum(array.nbytes for array in arrays.values()), len(header))
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(HEADER), header)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        _check_size(path, sum(member.file_size for member in archive.infolist()), len(header))


def load(path: str | os.PathLike[str]) -> Fitted:
    """The record in a model file. One that is cut off, foreign or newer raises ValueError."""
    return read(path)[0]


def read(path: str | os.PathLike[str]) -> tuple[Fitted, Wrapper]:
    """The record, and what its estimator added."""
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(start := file.read(4)) or not start:
            raise ModelFileError(f"{path} is {'not a steepest model file' if start else 'empty'}.")
        try:
            header, arrays = _unpack(path, file)
            added = [arrays[f"estimator/{index}"] for index in range(header["estimator_arrays"])]
            return _record(header, arrays), Wrapper(_typed(header["estimator"], dict), added)
        except ModelFileError:
            raise
        except DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ModelFileError(f"{path} is cut off or damaged ({cause}). Copy or save it again.") from error


def _check_size(path: object, total: int, header: int) -> None:
    for what, size, limit in ("contents", total, MAX_BYTES), ("names and levels", header, MAX_HEADER_BYTES):
        if size > limit:
            raise ModelFileError(f"{path}: its {what} take {size:,} bytes; the limit is {limit >> 20:,} MiB.")


def _unpack(path: object, file: io.BufferedReader) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    # Twice the limit leaves room for the archive's own index, which ZipFile reads whole.
    if (size := os.fstat(file.fileno()).st_size) > 2 * MAX_BYTES:
        _check_size(path, size, 0)
    with zipfile.ZipFile(file) as archive:
        members = {member.filename: member for member in archive.infolist()}
        if HEADER not in members:
            raise ModelFileError(f"{path} is not a steepest model file: it has no {HEADER}.")
        _check_size(path, sum(member.file_size for member in members.values()), members[HEADER].file_size)
        header = json.loads(_contents(archive, members.pop(HEADER)))
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ModelFileError(f"{path} is not a steepest model file.")
        if _typed(header["version"], int) != VERSION:
            raise ModelFileError(
                f"{path} is in version {header['version']} of the model format, and steepest {__version__} "
                f"reads version {VERSION}. Upgrade steepest to read newer files."
            )
        return header, {
            name.removesuffix(".npy"): np.lib.format.read_array(
                io.BytesIO(_contents(archive, member)), allow_pickle=False
            )
            for name, member in members.items()
        }


def _contents(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """A member's bytes, checked against its CRC and never unpacked beyond its stated size."""
    _require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "unknown compression")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _header(fitted: Fitted, wrapper: Wrapper) -> dict[str, Any]:
    result, penalty, classes = fitted.result, fitted.penalty, fitted.classes
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "task": fitted.task,
        "layers": len(fitted.layers),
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
        "classes": classes.tolist() if classes is not None and classes.dtype == object else None,
        "names": list(fitted.names),
        "encoder": fitted.encoder and fitted.encoder.to_dict(),
        "notes": fitted.notes,
        "estimator": wrapper.description,
        "estimator_arrays": len(wrapper.arrays),
    }


def _arrays(fitted: Fitted) -> dict[str, NDArray[Any]]:
    arrays: dict[str, Any] = {
        "history/training": np.array(fitted.history.training, dtype=float),
        "history/held_out": np.array(fitted.history.held_out, dtype=float),
        **{f"statistics/{name}": sums for name, sums in fitted.statistics.items()},
    }
    for index, layer in enumerate(fitted.layers):
        arrays |= {f"weights/{index}": layer.weights, f"bias/{index}": layer.bias}
    if fitted.penalty.scales is not None:
        arrays["penalty/scales"] = fitted.penalty.scales
    if fitted.classes is not None and fitted.classes.dtype != object:
        arrays["classes"] = fitted.classes
    return {name: np.asarray(array) for name, array in arrays.items()}


def _record(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Fitted:
    result, penalty, classes = header["result"], header["penalty"], header["classes"]
    scales = arrays.get("penalty/scales")
    fitted = Fitted(
        header["task"],
        [
            Layer(_numbers(arrays[f"weights/{index}"], 2), _numbers(arrays[f"bias/{index}"], 1))
            for index in range(header["layers"])
        ],
        Result(
            x=None,
            jac=None,
            fun=_typed(result["fun"], float),
            status=Status(result["status"]),
            message=_typed(result["message"], str),
            variables=_texts(result["variables"]),
            **{count: _typed(result[count], int) for count in ("nit", "nfev", "njev")},
        ),
        activation=header["activation"],
        penalty=Penalty(
            _typed(penalty["l1"], float),
            _typed(penalty["l2"], float),
            None if scales is None else _numbers(scales, 1),
            _typed(penalty["positive"], bool),
        ),
        fit_intercept=_typed(header["fit_intercept"], bool),
        history=History(
            *(_numbers(arrays[f"history/{part}"], 1).tolist() for part in ("training", "held_out"))
        ),
        statistics={
            name.removeprefix("statistics/"): _numbers(array, array.ndim)
            for name, array in arrays.items()
            if name.startswith("statistics/")
        },
        names=_texts(header["names"]),
        target=_typed(header["target"], str),
        classes=arrays.get("classes") if classes is None else np.array(classes, dtype=object),
        encoder=None if header["encoder"] is None else Encoder.from_dict(header["encoder"]),
        notes=_typed(header["notes"], dict),
    )
    _check_agreement(fitted)
    return fitted


def _check_agreement(fitted: Fitted) -> None:
    """Parts that disagree would fail later and obscurely, or predict wrongly."""
    _require(fitted.task in get_args(Task) and fitted.activation in ACTIVATIONS, "unknown kind of model")
    width = columns = len(fitted.layers[0].weights)
    for weights, bias in fitted.layers:
        _require(weights.shape == (width, len(bias)) and weights.size > 0, "its layers do not join up")
        width = len(bias)
    _require(len(fitted.names) in (0, columns), "its names do not match its weights")
    _require(
        not fitted.encoder or len(fitted.encoder.names) == columns, "its columns do not match its weights"
    )
    _require(fitted.task != "binary" or width == 1, "two classes take one score")
    if "inverse_factor" in fitted.statistics:
        _check_statistics(fitted, columns + 1, width)
    if fitted.classes is not None:
        _require(fitted.classes.shape == (width + (fitted.task == "binary"),), "its classes do not match")


def _check_statistics(fitted: Fitted, size: int, outputs: int) -> None:
    """What a summary reads."""
    sums, classes = fitted.statistics, outputs if fitted.task == "multiclass" else 1
    shapes: dict[str, tuple[int, ...]] = {
        "inverse_factor": (size * classes, sums["inverse_factor"].shape[-1]),
        "flat": (size, sums["flat"].shape[-1]),
    }
    shapes |= dict.fromkeys(("weight", "rows", "fractional", "rank"), ())
    shapes |= {"residual_squares": (outputs,)} if fitted.task == "regression" else {}
    _require(all(sums[name].shape == shape for name, shape in shapes.items()), "its statistics do not match")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _typed(value: Any, kind: type) -> Any:
    _require(type(value) is kind, f"{type(value).__name__} where {kind.__name__} belongs")
    return value


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(_typed(value, str) for value in _typed(values, list))


def _numbers(array: NDArray[Any], dimensions: int) -> NDArray[Any]:
    _require(array.dtype.kind in "fiub" and array.ndim == dimensions, "an array of the wrong type or shape")
    return array
