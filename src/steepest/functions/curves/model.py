"""A curve as the user gives it: a function or a formula, with named parameters, their start and bounds."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.arguments import read_box
from steepest.functions.problem.formula import CONSTANTS, Formula, normal
from steepest.functions.problem.layout import Layout, listed, numbers

# A column whose name is not one word is written in braces.
BRACED = re.compile(r"\{([^{}]*)\}")


def read_names(text: str) -> tuple[str, dict[str, str]]:
    """The formula with a word in place of each braced column, and all its names, by the word for each.

    >>> read_names("a * exp(-{time (s)})")
    ('a * exp(-_column0)', {'_column0': 'time (s)', 'a': 'a'})
    """
    words = {name: f"_column{i}" for i, name in enumerate(dict.fromkeys(BRACED.findall(text)))}
    text = BRACED.sub(lambda match: words[match[1]], text)
    braced = {word: name for name, word in words.items()}
    found = dict.fromkeys(re.findall(r"\w+", normal(text)))
    names = Formula(text, claimed=list(CONSTANTS)).names
    order = sorted(names, key=lambda name: [*found, name].index(name))
    return text, braced | {name: name for name in order if name not in braced}


class CurveFormula:
    """A formula as a model ``f(x, *parameters)``. Its names that are among ``columns`` are data.

    The parameters come in the order of their first use. ``claimed`` makes one of ``e`` or ``pi``.

    >>> line = CurveFormula("c + b*t", ["t", "y"])
    >>> line.inputs, line.parameters, line({"t": np.array([1.0, 2.0])}, 10, 3)
    (('t',), ('c', 'b'), array([13., 16.]))
    """

    def __init__(self, text: str, columns: Sequence[str], claimed: Sequence[str] = ()) -> None:
        self.text, (plain, names) = text, read_names(text)
        known = {normal(str(column)): column for column in columns}
        data = {word: known[normal(name)] for word, name in names.items() if normal(name) in known}
        if missing := [name for word, name in names.items() if word != name and word not in data]:
            raise ValueError(f"There is no column {missing[0]!r}. The columns are {listed(columns)}.")
        self.inputs = tuple(data.values())
        self.parameters = tuple(
            name for name in names if name not in data and (name not in CONSTANTS or name in claimed)
        )
        if not self.inputs:
            raise ValueError(
                f"The curve uses no data: it names {listed(names)}, and the data are {listed(columns)}. "
                "Case matters, and a name that is not one word goes in braces, as {time (s)}."
            )
        if not self.parameters:
            raise ValueError(f"The curve has no parameter to fit: {listed(self.inputs)} are all data.")
        self.formula = Formula(plain, [*data, *self.parameters])

    def __call__(self, x: Any, *parameters: Any) -> Any:
        columns = [x[name] for name in self.inputs] if has_columns(x) else [x]
        values: Any = [*(np.asarray(column, dtype=float) for column in columns), *parameters]
        return self.formula(values)


def has_columns(x: Any) -> bool:
    return isinstance(x, Mapping) or hasattr(x, "columns")


@dataclass
class Model:
    """``f(x, *w)``. The start may have a row for each of many curves."""

    f: Callable[..., Any]
    layout: Layout
    start: Vector
    lower: Vector
    upper: Vector
    guessed: bool
    """Whether the user gave every free parameter a start."""

    @classmethod
    def of(cls, f: Any, x: Any, p0: Any, bounds: Any, fixed: Any) -> "Model":
        fixed = [fixed] if isinstance(fixed, str) else () if fixed is None else fixed
        if isinstance(f, str):
            claimed = [name for given in (p0, bounds, fixed) if isinstance(given, Mapping) for name in given]
            f = CurveFormula(
                f, list(getattr(x, "columns", x)) if has_columns(x) else [variable_of(f)], claimed
            )
        if not callable(f):
            raise TypeError(f"f must be a function f(x, a, b, …) or a formula; got {f!r:.60}.")
        given = None if p0 is None or isinstance(p0, Mapping) else np.atleast_1d(numbers(p0, "p0"))
        defaults = parameters_of(f, None if given is None else given.shape[-1])
        layout = layout_of(tuple(defaults))
        lower, upper = read_box(layout, bounds)
        if given is not None and not fixed:
            return cls(
                f, layout, given.copy() if bounds is None else given.clip(lower, upper), lower, upper, True
            )
        values = defaults | (dict(p0 or {}) if given is None else dict(zip(defaults, given.T, strict=True)))
        values |= fixed if isinstance(fixed, Mapping) else {}
        if unknown := [name for name in (*values, *fixed) if name not in defaults]:
            raise ValueError(f"There is no parameter {unknown[0]!r}. The curve's are {listed(defaults)}.")
        for j, name in enumerate(defaults):
            if name in fixed:
                if not isinstance(values[name], Real):
                    raise ValueError(
                        f"{name} is fixed, so it needs one value: pass fixed={{{name!r}: value}}."
                    )
                lower[j] = upper[j] = values[name]
        if (lower == upper).all():
            raise ValueError(f"Every parameter is fixed ({listed(defaults)}), so there is nothing to fit.")
        columns = [
            default_start(low, high) if value is None else numbers(value, f"The start of {name}")
            for (name, value), low, high in zip(values.items(), lower, upper, strict=True)
        ]
        guessed = all(value is not None for value in values.values())
        return cls(
            f,
            layout,
            np.stack(np.broadcast_arrays(*columns), axis=-1).clip(lower, upper),
            lower,
            upper,
            guessed,
        )


@lru_cache(maxsize=16)
def layout_of(names: tuple[str, ...]) -> Layout:
    return Layout(dict.fromkeys(names, 0.0))


def variable_of(text: str) -> str:
    """What a formula calls data that has no names."""
    return "t" if "x" not in (names := read_names(text)[1]) and "t" in names else "x"


def default_start(lower: float, upper: float) -> float:
    """1 if that is inside the bounds, and else their middle, or a step from the one that there is."""
    if lower < 1 < upper:
        return 1.0
    return (
        lower / 2 + upper / 2
        if upper - lower < np.inf
        else lower + abs(lower)
        if lower >= 1
        else upper - (abs(upper) or 1) / 2
    )


def parameters_of(f: Callable[..., Any], count: int | None) -> dict[str, Any]:
    """The names of the parameters, each with its default or None. ``count`` is the length of ``p0``."""
    names, defaults, rest = signature_of(f)
    if count is None:
        # An argument whose default is no number is a setting, and so are those after it.
        settings = [i for i, name in enumerate(names) if name in defaults and not is_number(defaults[name])]
        names = names[: min(settings, default=len(names))]
        if not names:
            raise ValueError(
                "f names no parameters after x, as in f(x, a, b). Give p0, so that they can be counted."
            )
        return {name: defaults.get(name) for name in names}
    if count < len(names) - len(defaults) or (count > len(names) and not rest):
        raise ValueError(
            f"p0 has {count} values, but f has {len(names)} parameters after x: {listed(names)}."
        )
    return dict.fromkeys([*names, *(f"{rest}[{i}]" for i in range(count - len(names)))][:count])


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def signature_of(f: Callable[..., Any]) -> tuple[Sequence[str], dict[str, Any], str | None]:
    """The positional arguments after the first, their defaults, and the name of any ``*rest``."""
    if isinstance(f, CurveFormula):
        return f.parameters, {}, None
    if type(f) is FunctionType and not (
        f.__defaults__ or f.__dict__ or f.__code__.co_flags & inspect.CO_VARARGS
    ):
        # The usual case, without the signature that would take a tenth of a small fit's time.
        return f.__code__.co_varnames[1 : f.__code__.co_argcount], {}, None
    try:
        arguments = inspect.signature(f).parameters.values()
    except ValueError:
        return (), {}, "p"
    positional = [it for it in arguments if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)][1:]
    rest = next((it.name for it in arguments if it.kind is it.VAR_POSITIONAL), None)
    return (
        [it.name for it in positional],
        {it.name: it.default for it in positional if it.default is not it.empty},
        rest,
    )
