"""A fitted curve as the commands save it, print it and predict with it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from steepest.cli.terminal import print_json
from steepest.descent.verdict import Status
from steepest.functions.curves.model import CurveFormula
from steepest.functions.curves.summary import span, summarize
from steepest.functions.curves.uncertainty import Uncertainty
from steepest.models import storage
from steepest.models.storage.checks import require, typed
from steepest.models.storage.notes import checked_notes, shareable
from steepest.tables.chunks import Table
from steepest.tables.names import counted
from steepest.tables.reading.load import Progress
from steepest.tables.text import aligned, printable

if TYPE_CHECKING:
    from steepest.functions.curves.curve_fit import CurveFit

ARRAYS = ("root", "null", "unknown", "reach")


def numbers_in(frame: pl.DataFrame, names: Sequence[str]) -> dict[str, Any]:
    """These columns as floats, with NaN for an empty cell."""
    for name in names:
        if not (
            frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean or frame[name].is_null().all()
        ):
            raise ValueError(
                f"A curve needs numbers, but column {name!r} holds {frame[name].dtype} values. "
                "For dates, add a column of days since the first."
            )
    return {name: frame[name].cast(pl.Float64).to_numpy() for name in names}


@dataclass
class CurveModel:
    """``record`` is plain JSON. A fit that failed may have no ``uncertainty``."""

    formula: CurveFormula
    w: Any
    uncertainty: Uncertainty | None
    record: dict[str, Any]

    @classmethod
    def of(
        cls,
        fit: "CurveFit",
        target: str,
        layout: dict[str, Any],
        role: str,
        errors: list[str],
        more: dict[str, Any],
    ) -> "CurveModel":
        """``errors`` holds the name of any column that had the ``role`` of sigma or of weights."""
        formula: Any = fit.curve.f
        record = {
            "curve": formula.text,
            "target": target,
            "inputs": list(formula.inputs),
            "parameters": list(formula.parameters),
            "errors": {"kind": role, "column": errors[0]} if errors else None,
            "status": fit.status.value,
            "message": fit.message,
            "variables": list(fit.variables),
            "causes": fit.causes,
            "statistics": fit.statistics() if fit.has_errors else {},
            "notes": shareable({"layout": layout}),
        }
        return cls(formula, fit.w, fit.uncertainty if fit.has_errors else None, record | more)

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays, known = {"w": self.w}, self.uncertainty
        if known:
            arrays |= {name: getattr(known, name) for name in ARRAYS}
            arrays["variance"] = np.array([known.variance, known.freedom])
        storage.write(path, "curve", self.record, arrays)

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: dict[str, Any]) -> "CurveModel":
        names, w = typed(header["parameters"], list), arrays["w"].astype(float)
        formula = CurveFormula(typed(header["curve"], str), typed(header["inputs"], list), names)
        require(
            list(formula.parameters) == names and w.shape == (len(names),),
            "its curve does not match its parameters",
        )
        known = None
        if Status(header["status"]).success or "root" in arrays:
            root, null, unknown, reach = (arrays[name] for name in ARRAYS)
            shapes = root.shape[1:], null.shape[1:], unknown.shape, reach.shape
            require(shapes == (w.shape,) * 4, "its errors do not match its parameters")
            known = Uncertainty(w, root, null, unknown.astype(bool), reach, *arrays["variance"].tolist())
        checked_notes(header["notes"])
        model = cls(formula, w, known, header)
        # Whatever else is damaged shows here, and not in the middle of a command.
        model.lines(), model.content()
        return model

    def print(self, as_json: bool, **more: Any) -> None:
        if as_json:
            print_json(self.content() | more)
        else:
            print(*map(printable, self.lines()), sep="\n")

    def lines(self) -> list[str]:
        record = self.record
        table = summarize(
            record["message"],
            record["parameters"],
            self.w,
            self.uncertainty,
            record["causes"],
            record["statistics"],
        )
        lines = [f"{record['target']} = {record['curve']}", *table.split("\n")]
        if record["profile"]:
            rows = [[name, span(*ends)] for name, ends in record["profile"].items()]
            lines += ["", *aligned([["parameter", "95% profile interval"], *rows], texts=2)]
        if record["derived"]:
            rows = [
                [name, f"{it['value']:.8g}", f"{it['stderr']:.5g}", span(it["lower"], it["upper"])]
                for name, it in record["derived"].items()
            ]
            lines += ["", *aligned([["derived", "estimate", "std. error", "95% interval"], *rows])]
        return lines

    def content(self) -> dict[str, Any]:
        record, known = self.record, self.uncertainty
        covariance = known.covariance if known else np.full((len(self.w),) * 2, np.nan)
        errors = np.sqrt(covariance.diagonal())
        table = known.interval(self.w, errors, 0.95) if known else (self.w, errors, errors, errors)
        keys = "value", "stderr", "lower", "upper"
        rows = (dict(zip(keys, row, strict=True)) for row in np.transpose(table).tolist())
        shown = (
            "curve",
            "target",
            "inputs",
            "status",
            "message",
            "variables",
            "statistics",
            "derived",
            "profile",
        )
        return {name: record[name] for name in shown} | {
            "success": Status(record["status"]).success,
            "parameters": dict(zip(record["parameters"], rows, strict=True)),
            "covariance": covariance.tolist(),
        }


def load_any(path: str | os.PathLike[str]) -> Any:
    """The curve, or the record of another model, in a file."""
    builders: Any = {"curve": CurveModel.from_file, "layers": lambda *parts: storage.layers_from(*parts)[0]}
    return storage.read_as(path, builders)


@dataclass
class CurvePredictor:
    """Stands in for a ``Predictor``."""

    model: CurveModel
    ids: Sequence[str] = ()
    exposure: str | None = None
    interval: str | None = None
    level: float = 0.95
    empty: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        if self.exposure is not None:
            raise ValueError("--exposure is for Poisson, Gamma and Tweedie models.")
        if self.interval and not Status(self.model.record["status"]).success:
            raise ValueError(f"There is no interval without a minimum. {self.model.record['message']}")
        # A new row strays as far as its own sigma or weight says.
        self.errors = self.model.record["errors"] if self.interval == "prediction" else None
        self.columns = [*self.model.formula.inputs, *([self.errors["column"]] if self.errors else [])]

    def reading(self) -> dict[str, Any]:
        return {"columns": self.columns, "verbatim": self.ids, "layout": self.model.record["notes"]["layout"]}

    def frames(self, table: Table, progress: Progress | None = None) -> Iterator[pl.DataFrame]:
        ids, names, done = list(dict.fromkeys(table.names(self.ids))), [*map(table.name, self.columns)], 0
        for frame in table.frames([*ids, *names]):
            numbers = numbers_in(frame, names)
            columns = self.predict(
                {own: numbers[name] for own, name in zip(self.columns, names, strict=True)}
            )
            if taken := [name for name in ids if name in columns]:
                raise ValueError(
                    f"--id cannot carry {taken[0]!r}, which is the name of an output. Rename it."
                )
            self.empty += int(np.isnan([*columns.values()]).any(axis=0).sum())
            yield pl.DataFrame({name: frame[name] for name in ids} | columns, nan_to_null=True)
            if progress:
                progress(done := done + len(frame), len(table))

    def predict(self, x: dict[str, Any]) -> dict[str, Any]:
        model, scatter = self.model, 1.0 * (self.interval == "prediction")
        with np.errstate(all="ignore"):
            if not (self.interval and model.uncertainty):
                return {"prediction": model.formula(x, *model.w)}
            if self.errors:
                scatter = x[self.errors["column"]] ** (1 if self.errors["kind"] == "sigma" else -0.5)
        band = model.uncertainty.of(lambda w: model.formula(x, *w), self.level, scatter)
        return {"prediction": band.value, "low": band.lower, "high": band.upper}

    def remarks(self) -> Iterator[str]:
        if not Status(self.model.record["status"]).success:
            yield f"This curve's fit was no success. {self.model.record['message']}"
        if self.empty:
            yield (
                f"Cells are empty in {counted(self.empty, 'row')}: an input is missing, or the curve or its "
                "interval has no value there."
            )
