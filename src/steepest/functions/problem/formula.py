"""Typed formulas: parsed against an allow-list into a list of operations, and never run as code."""

import ast
import math
import operator
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.layout import listed

# Far beyond what anyone types, yet parsed in milliseconds and within the depth that Python's parser allows.
MAX_LENGTH = 10_000


class Operation(NamedTuple):
    """A function, and its partial derivatives given its result and then its arguments."""

    apply: Callable[..., Any]
    partials: Callable[..., tuple[Any, ...]]
    arity: int = 1


def power_partials(r: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return b * a ** (b - 1) if b else 0.0, r * np.log(a) if r else 0.0


OPERATORS: dict[type, Operation] = {
    ast.Add: Operation(operator.add, lambda r, a, b: (1.0, 1.0), 2),
    ast.Sub: Operation(operator.sub, lambda r, a, b: (1.0, -1.0), 2),
    ast.Mult: Operation(operator.mul, lambda r, a, b: (b, a), 2),
    ast.Div: Operation(operator.truediv, lambda r, a, b: (1 / b, -r / b), 2),
    ast.Pow: Operation(operator.pow, power_partials, 2),
    ast.USub: Operation(operator.neg, lambda r, a: (-1.0,)),
    ast.UAdd: Operation(operator.pos, lambda r, a: (1.0,)),
}
FUNCTIONS = {
    "abs": Operation(np.abs, lambda r, a: (np.sign(a),)),
    "sqrt": Operation(np.sqrt, lambda r, a: (0.5 / r,)),
    "exp": Operation(np.exp, lambda r, a: (r,)),
    "expm1": Operation(np.expm1, lambda r, a: (np.exp(a),)),
    "log": Operation(np.log, lambda r, a: (1 / a,)),
    "ln": Operation(np.log, lambda r, a: (1 / a,)),
    "log1p": Operation(np.log1p, lambda r, a: (1 / (1 + a),)),
    "log2": Operation(np.log2, lambda r, a: (1 / (a * math.log(2)),)),
    "log10": Operation(np.log10, lambda r, a: (1 / (a * math.log(10)),)),
    "sin": Operation(np.sin, lambda r, a: (np.cos(a),)),
    "cos": Operation(np.cos, lambda r, a: (-np.sin(a),)),
    "tan": Operation(np.tan, lambda r, a: (1 + r * r,)),
    "asin": Operation(np.arcsin, lambda r, a: (1 / np.sqrt(1 - a * a),)),
    "acos": Operation(np.arccos, lambda r, a: (-1 / np.sqrt(1 - a * a),)),
    "atan": Operation(np.arctan, lambda r, a: (1 / (1 + a * a),)),
    "sinh": Operation(np.sinh, lambda r, a: (np.cosh(a),)),
    "cosh": Operation(np.cosh, lambda r, a: (np.sinh(a),)),
    "tanh": Operation(np.tanh, lambda r, a: (np.cosh(a) ** -2,)),
    "atan2": Operation(np.arctan2, lambda r, a, b: (b / (a * a + b * b), -a / (a * a + b * b)), 2),
    "hypot": Operation(np.hypot, lambda r, a, b: (a / r, b / r), 2),
    "min": Operation(np.minimum, lambda r, a, b: (float(a <= b), float(a > b)), 2),
    "max": Operation(np.maximum, lambda r, a, b: (float(a >= b), float(a < b)), 2),
    "pow": OPERATORS[ast.Pow],
}
FUNCTIONS |= {f"arc{name[1:]}": FUNCTIONS[name] for name in ("asin", "acos", "atan", "atan2")}
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
# Signs that come with text copied from a page.
SIGNS = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/", "²": "**2", "³": "**3"})


class Formula:
    """Arithmetic on named variables, with its exact gradient.

    ``names`` fixes the variables and their order, and may claim ``e`` or ``pi``. By default they are the
    formula's other names and those ``claimed``, in alphabetical order. The ``shared`` names, which are those
    of its constraints, count as its own.

    >>> formula = Formula("x^2 + 10*y^2")
    >>> formula.names, float(formula(np.array([3.0, 1.0]))), formula.gradient(np.array([3.0, 1.0]))
    (('x', 'y'), 19.0, array([ 6., 20.]))
    """

    def __init__(
        self,
        text: str,
        names: Sequence[str] | None = None,
        claimed: Sequence[str] = (),
        shared: Iterable[str] = (),
    ) -> None:
        self.text = text
        nodes = arithmetic(parse(text))
        used = {node.id for node in nodes if isinstance(node, ast.Name)} | set(shared)
        self.names = tuple(sorted(used - (set(CONSTANTS) - set(claimed))) if names is None else names)
        slots = {normal(name): i for i, name in enumerate(self.names)}
        check_names(used, set(slots))
        self.constants = sorted(used - set(slots))
        """The names that are read as constants."""
        # Every value has a slot: the variables first, then each constant and each operation's result.
        self.blank: list[Any] = [None] * len(self.names)
        self.program: list[tuple[int, Operation, list[int]]] = []
        places: dict[ast.expr, int] = {}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in slots:
                places[node] = slots[node.id]
            else:
                places[node] = self.add(node, [places[operand] for operand in operands(node)])
        self.result = places[nodes[-1]]

    def add(self, node: Any, inputs: list[int]) -> int:
        """Give a constant or an operation its slot."""
        if not inputs:
            self.blank.append(np.float64(CONSTANTS[node.id] if isinstance(node, ast.Name) else node.value))
            return len(self.blank) - 1
        operation = OPERATORS[type(node.op)] if hasattr(node, "op") else FUNCTIONS[node.func.id]
        if len(inputs) > operation.arity:
            inputs = [self.add(node, inputs[: len(inputs) // 2 + 1]), *inputs[len(inputs) // 2 + 1 :]]
            return self.add(node, inputs)
        self.program.append((len(self.blank), operation, inputs))
        self.blank.append(None)
        return len(self.blank) - 1

    @property
    def remark(self) -> str:
        """For a message: which names were read as constants."""
        return "".join(
            f" {name} is read as {CONSTANTS[name]:.6g}; a start or a bound for it makes it a variable."
            for name in self.constants
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.text, self.names, (), tuple(map(normal, self.names)))

    def forward(self, w: Vector) -> list[Any]:
        values = self.blank.copy()
        values[: len(w)] = w
        for slot, operation, inputs in self.program:
            values[slot] = operation.apply(*[values[i] for i in inputs])
        return values

    def __call__(self, w: Vector) -> Any:
        """The value at ``w``, whose first axis runs over the variables."""
        return self.forward(w)[self.result]

    def gradient(self, w: Vector) -> Vector:
        """By the chain rule, from the result back to the variables."""
        values = self.forward(w)
        slopes = [0.0] * len(values)
        slopes[self.result] = 1.0
        for slot, operation, inputs in reversed(self.program):
            if slope := slopes[slot]:
                partials = operation.partials(values[slot], *[values[i] for i in inputs])
                for i, partial in zip(inputs, partials, strict=True):
                    slopes[i] += slope * partial
        return np.array(slopes[: len(w)])


def names_in(text: str) -> set[str]:
    return {node.id for node in arithmetic(parse(text)) if isinstance(node, ast.Name)}


def normal(name: Any) -> str:
    """Python's parser reads names in this form, so that the two ways to type µ are one name."""
    return unicodedata.normalize("NFKC", str(name))


def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Write it as a Python function."
        )
    # Python's parser would skip a comment, and warn of an odd escape.
    if marks := [mark for mark in "#\\" if mark in text]:
        raise ValueError(f"The formula is not arithmetic: it holds {marks[0]!r}.")
    source = " ".join(text.translate(SIGNS).split())
    try:
        return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        start = max((getattr(error, "offset", None) or len(source)) - 10, 0)
        raise ValueError(
            f"Cannot read the formula near {source[start : start + 20]!r}. Write arithmetic such as "
            "2*x^2 + sin(y), with * for every product and each bracket closed."
        ) from None
    except (RecursionError, MemoryError):
        raise ValueError("The formula is nested too deeply. Write it as a Python function.") from None


def arithmetic(root: ast.expr) -> list[ast.expr]:
    """The tree's nodes, each after its operands. A long sum is a deep tree, so this does not recurse."""
    nodes = [root]
    for node in nodes:
        nodes.extend(operands(node))
    return nodes[::-1]


def operands(node: ast.expr) -> list[ast.expr]:
    """What an allowed node works on. Any other node is refused."""
    match node:
        case ast.Name():
            return []
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if not abs(value) <= float(np.finfo(float).max):
                raise ValueError("The formula holds a number above 1.8e308, the largest that fits a float.")
            return []
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return [left, right]
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return [operand]
        case ast.Call(ast.Name(name), arguments, []):
            check_call(name, len(arguments))
            return arguments
    kind = type(getattr(node, "op", node)).__name__
    raise ValueError(
        f"The formula is not arithmetic at character {node.col_offset + 1} ({kind}). "
        "It may hold numbers, variables, + - * / ^, brackets and functions such as exp(x)."
    )


def check_call(name: str, count: int) -> None:
    if name not in FUNCTIONS:
        raise ValueError(
            f"The formula calls {name!r}, which is not one of {', '.join(sorted(FUNCTIONS))}. "
            f"For a product, write {name}*(…)."
        )
    arity = FUNCTIONS[name].arity
    if count < arity or (count > arity and name not in ("min", "max")):
        raise ValueError(
            f"{name} takes {arity} argument{'s' * (arity > 1)}, but the formula gives it {count}."
        )


def check_names(used: set[str], variables: set[str]) -> None:
    if missing := sorted(used - variables - set(CONSTANTS)):
        raise ValueError(f"The formula uses {listed(missing)}, but the start gives no value for it.")
    if extra := sorted(variables - used):
        raise ValueError(f"The formula does not use {listed(extra)}. Its names are: {listed(sorted(used))}.")
    if not variables:
        hint = f" Give a start or a bound for {listed(sorted(used))} to make one." if used else ""
        raise ValueError(f"The formula has no variable to change.{hint}")
