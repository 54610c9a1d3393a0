"""Write reference.md from the docstrings: ``python docs/reference.py``. It needs the ``torch`` extra."""

import inspect
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

import steepest
import steepest.torch
from steepest.functions.api.result import Optimum
from steepest.functions.constrained.result import ConstrainedOptimum
from steepest.functions.curves.curve_fit import CurveFit
from steepest.functions.curves.result import LeastSquares

PAGE = Path(__file__).with_suffix(".md")
OPENING = "# Reference\n\nEvery public name, from its docstring. `python docs/reference.py` writes this page."
# Each part takes the names whose module starts with one of these, and that no earlier part has taken.
PARTS = {
    "Curves": ("steepest.functions.curves", "steepest.functions.squares"),
    "Functions": ("steepest.functions", "steepest.descent"),
    "Files and reports": ("steepest.estimators.files", "steepest.tables", "steepest.report"),
    "Models": ("steepest.estimators", "steepest.models"),
    "PyTorch": ("steepest.torch",),
}


def signature(function: object) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [it.replace(annotation=it.empty) for it in parameters if it.name != "self"]
    return str(inspect.Signature(plain))


def methods(kind: type) -> Iterator[str]:
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        ours = inspect.isfunction(function) and function.__module__.startswith("steepest")
        if ours and function.__doc__ and not name.startswith(("_", "set_")):
            summary = " ".join(inspect.cleandoc(function.__doc__).split("\n\n")[0].split())
            yield f"- `{name}{signature(function) if function is member else ''}`: {summary}"


def entry(name: str, thing: object, made_by_users: bool = True) -> Iterator[str]:
    yield f"### `{name}`"
    if isinstance(thing, type) and issubclass(thing, Enum):
        yield ", ".join(f"`{member.name}`" for member in thing) + ". See [verdicts](verdicts.md)."
        return
    call = f"{name}{signature(thing)}\n\n" if made_by_users else ""
    yield f"```text\n{call}{inspect.cleandoc(thing.__doc__)}\n```"
    if isinstance(thing, type) and (listed := "\n".join(methods(thing))):
        yield listed


def page() -> str:
    names = {name: getattr(steepest, name) for name in sorted(steepest.__all__) if name != "torch"}
    names["torch.Optimizer"] = steepest.torch.Optimizer
    results = {kind.__name__: kind for kind in (Optimum, ConstrainedOptimum, LeastSquares, CurveFit)}
    left, blocks = names | results, [OPENING]
    for title, modules in PARTS.items():
        blocks.append(f"## {title}")
        for name in [name for name, thing in left.items() if thing.__module__.startswith(modules)]:
            blocks.extend(entry(name, left.pop(name), name not in {*results, "Result"}))
    assert not left, f"No part takes {list(left)}."
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
