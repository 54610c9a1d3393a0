"""The time and size of reports: a formula's as a whole command, and a model's as its rows grow."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import steepest
from benchmarks.datasets import generated
from benchmarks.timing import best_time

VALLEY = ["(1 - x)^2 + 100*(y - x^2)^2", "--start", "x=-1.2,y=1"]
FORMULAS = {
    "bowl": ["x^2 + 10*y^2"],
    "one variable": ["x^4 - 3*x^2 + x"],
    "Rosenbrock": VALLEY,
    "Rosenbrock, fixed rate": [*VALLEY, "--method", "gradient", "--learning-rate", "0.001"],
    "Rastrigin": ["20 + x^2 + y^2 - 10*cos(2*pi*x) - 10*cos(2*pi*y)", "--bounds", "x=-3:3,y=-3:3"],
    "partly undefined": ["x*log(x) + y^2 - sqrt(4 - x^2 - y^2)"],
    "diverged": ["x^2 + 10*y^2", "--method", "gradient", "--learning-rate", "0.11"],
    "30 variables": [" + ".join(f"(x{k} - {k})^4 + x{k}*x{(k + 1) % 30}" for k in range(30))],
}
MODELS = [("regression", 20), ("binary", 20), ("binary", 2)]
ROWS = (1_000, 100_000, 1_000_000)


def run(only: str) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        for name, arguments in FORMULAS.items():
            if re.search(only, f"formula {name}"):
                command = [sys.executable, "-m", "steepest", "explain", *arguments, "--output", str(page)]
                page.unlink(missing_ok=True)
                seconds = best_time(partial(subprocess.run, command, capture_output=True))
                sections = page.read_text(encoding="utf-8").count("<section id=") - 1
                yield {"formula": name, "seconds": seconds, "MB": _megabytes(page), "sections": sections}
        for task, columns in MODELS:
            for rows in ROWS if re.search(only, f"model {task} {columns}") else ():
                model = steepest.LinearRegression() if task == "regression" else steepest.LogisticRegression()
                model.fit(*generated(rows, columns, task))
                seconds = best_time(lambda model=model: steepest.explain(model).save(page), seconds=0)
                shape = f"{rows:,} × {columns}"
                yield {
                    "model": type(model).__name__,
                    "rows": shape,
                    "seconds": seconds,
                    "MB": _megabytes(page),
                }


def _megabytes(page: Path) -> float:
    return page.stat().st_size / 1e6
