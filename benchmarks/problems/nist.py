"""NIST's certified nonlinear regressions, from both of their starts."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

from benchmarks.problems import Case


def wave(x, period, a, b):
    return a * cos(2 * pi * x / period) + b * sin(2 * pi * x / period)


def peak(x, height, centre, width):
    return height * exp(-((x - centre) ** 2) / width**2)


def rational(b, x):
    top = len(b) // 2 + 1
    return np.polyval(b[:top][::-1], x) / (1 + x * np.polyval(b[top:][::-1], x))


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD|Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut.": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": lambda b, x: b[0] + wave(x, 12, *b[1:3]) + wave(x, *b[3:6]) + wave(x, *b[6:]),
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss.": lambda b, x: b[0] * exp(-b[1] * x) + peak(x, *b[2:5]) + peak(x, *b[5:]),
    "Hahn1|Kirby2|Thurber": rational,
    "Lanczos.": lambda b, x: b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x, z: b[0] - b[1] * x * exp(-b[2] * z),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
}


class Regression(NamedTuple):
    """``model(b, *columns)`` should match ``y``. The last three fields are certified."""

    name: str
    model: Callable
    columns: list[np.ndarray]
    y: np.ndarray
    start: np.ndarray
    values: np.ndarray
    deviations: np.ndarray
    squares: float

    def residuals(self, b: np.ndarray) -> np.ndarray:
        return self.model(b, *self.columns) - self.y


def regressions(data: Path) -> Iterator[Regression]:
    for path in sorted((data / "nist" / "nonlinear").glob("*.dat")):
        text = path.read_text()
        model = next(model for names, model in MODELS.items() if re.fullmatch(names, path.stem))
        *starts, values, deviations = np.array(re.findall(r"b\d+ *=" + r" +(\S+)" * 4, text), dtype=float).T
        squares = float(re.findall(r"Residual Sum of Squares: +(\S+)", text)[0])
        y, *columns = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T.copy()
        y = np.log(y) if "log[y]" in text else y
        for number, start in enumerate(starts, 1):
            yield Regression(f"{path.stem} {number}", model, columns, y, start, values, deviations, squares)


def cases(data: Path) -> Iterator[Case]:
    for regression in regressions(data):

        def squares(b, regression=regression):
            residuals = regression.residuals(b)
            return residuals @ residuals

        yield Case(regression.name, squares, regression.start, (regression.squares,)).settled()
