"""Reads constraints, in SciPy's forms and as text, into one form: ``lower ≤ fun(x) ≤ upper``."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.calls import Call
from steepest.functions.problem.formula import CONSTANTS, Formula, names_in, normal
from steepest.functions.problem.layout import Layout, listed

RELATION = re.compile(r"(<=|>=|==|[<>=≤≥])")
FORMS = (
    "a dict with 'type' and 'fun', a LinearConstraint, a NonlinearConstraint, or text such as 'x + y <= 8'"
)


@dataclass
class Constraint:
    """One or more rows, each of which must lie between its two sides."""

    name: str
    call: Call
    jac: Callable[..., Any] | None
    lower: Any
    upper: Any
    matrix: Any = None
    """The coefficients, if the rows were declared to be linear."""

    @property
    def typed(self) -> bool:
        return isinstance(self.call.fun, Relation)


@dataclass
class Relation:
    """The left side of a typed constraint less its right side, as a function of all the variables."""

    formula: Formula
    places: list[int]

    def __call__(self, w: Vector) -> Any:
        return self.formula(w[self.places])

    def gradient(self, w: Vector) -> Vector:
        gradient = np.zeros(len(w))
        gradient[self.places] = self.formula.gradient(w[self.places])
        return gradient


def as_list(constraints: Any) -> list[Any]:
    several = isinstance(constraints, Iterable) and not isinstance(constraints, str | Mapping)
    return list(constraints) if several else [] if constraints is None else [constraints]


def typed_names(constraints: list[Any]) -> set[str]:
    """The names in the constraints that are text."""
    return {name for text in constraints if isinstance(text, str) for name in names_of(text)}


def read_constraints(layout: Layout, constraints: list[Any]) -> tuple[Constraint, ...]:
    read: list[Constraint] = []
    for number, given in enumerate(constraints):
        name = f"constraints[{number}]"
        if isinstance(given, str):
            read.extend(from_text(layout, given))
        elif isinstance(given, Mapping):
            read.append(from_dict(layout, given, name))
        elif hasattr(given, "lb") and hasattr(given, "A"):
            read.append(from_matrix(layout, given, name))
        elif hasattr(given, "lb") and hasattr(given, "fun"):
            jac = given.jac if callable(given.jac) else None
            read.append(Constraint(name, Call(given.fun, layout.restore), jac, given.lb, given.ub))
        else:
            raise TypeError(f"{name} must be {FORMS}; got {given!r:.60}.")
    return tuple(read)


def from_dict(layout: Layout, given: Mapping[str, Any], name: str) -> Constraint:
    name, kind, jac = str(given.get("name", name)), str(given.get("type")).lower(), given.get("jac")
    if unknown := [key for key in given if key not in ("type", "fun", "jac", "args", "name")]:
        raise ValueError(f"{name} has the key {unknown[0]!r}. The keys are type, fun, jac, args and name.")
    if kind not in ("eq", "ineq"):
        raise ValueError(f"The type of {name} must be 'eq' (= 0) or 'ineq' (≥ 0); got {given.get('type')!r}.")
    if not callable(given.get("fun")):
        raise TypeError(f"{name} needs a function as its 'fun'; got {given.get('fun')!r:.60}.")
    if not (callable(jac) or isinstance(jac, str) or jac is None or jac is False):
        raise TypeError(f"The 'jac' of {name} must be a function; got {jac!r:.60}.")
    args = given.get("args", ())
    call = Call(given["fun"], layout.restore, tuple(args) if isinstance(args, tuple | list) else (args,))
    return Constraint(name, call, jac if callable(jac) else None, 0.0, 0.0 if kind == "eq" else np.inf)


def from_matrix(layout: Layout, given: Any, name: str) -> Constraint:
    is_sparse = hasattr(given.A, "tocsr")
    matrix = given.A.tocsr().astype(float) if is_sparse else np.array(given.A, dtype=float, ndmin=2)
    if matrix.shape[1] != layout.size:
        raise ValueError(f"{name} has {matrix.shape[1]} columns, but there are {layout.size} variables.")
    if not np.isfinite(matrix.data if is_sparse else matrix).all():
        raise ValueError(f"The matrix of {name} holds NaN or infinity.")
    return Constraint(name, Call(matrix.dot, np.asarray), None, given.lb, given.ub, matrix)


def from_text(layout: Layout, text: str) -> Iterable[Constraint]:
    """One constraint for each relation, so that ``0 <= x + y <= 1`` gives two."""
    places = {normal(name): i for i, name in enumerate(layout.names())}
    used = names_of(text)
    if unknown := sorted(used - set(places) - set(CONSTANTS)):
        raise ValueError(f"{text!r} uses {listed(unknown)}, but the variables are {listed(places)}.")
    parts = [part.strip() for part in RELATION.split(text)]
    for (left, right), sign in zip(pairwise(parts[::2]), parts[1::2], strict=True):
        name, difference = f"{left} {sign} {right}", f"({left}) - ({right})"
        if not (names := sorted(names_in(difference) & set(places))):
            raise ValueError(f"The constraint {name!r} has no variable in it.")
        relation = Relation(Formula(difference, names), [places[name] for name in names])
        lower, upper = -np.inf if sign[0] in "<≤" else 0.0, np.inf if sign[0] in ">≥" else 0.0
        yield Constraint(name, Call(relation, np.asarray), relation.gradient, lower, upper)


def names_of(text: str) -> set[str]:
    sides = RELATION.split(text)[::2]
    if len(sides) < 2 or "!" in text or not all(side.strip() for side in sides):
        raise ValueError(f"The constraint {text!r} needs two sides, with <=, >= or = between them.")
    try:
        return {name for side in sides for name in names_in(side)}
    except ValueError as error:
        raise ValueError(f"In the constraint {text!r:.200}: {error}") from None
