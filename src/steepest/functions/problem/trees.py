"""Starts made of PyTorch or JAX arrays: tensors, a module's parameters, and pytrees."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.layout import Layout


class Slot(NamedTuple):
    """Where one array's numbers lie in the flat vector. ``example`` gives its type and device."""

    example: Any
    place: slice
    shape: tuple[int, ...]
    complex: bool


class Branch(NamedTuple):
    children: list[Any]
    join: Callable[[list[Any]], Any]


class Constant(NamedTuple):
    value: Any


@dataclass
class Keyed:
    keys: list[Any]

    def __call__(self, values: list[Any]) -> dict[Any, Any]:
        return dict(zip(self.keys, values, strict=True))


def adapter(library: str) -> Any:
    """The module that knows a library. It imports that library, so it is loaded only when needed."""
    return import_module(f"steepest.functions.derivatives.{library}")


def library_of(x: Any) -> str | None:
    """The library whose arrays ``x`` holds. One that the user has not imported cannot have made any."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if not (torch or jax) or isinstance(x, np.ndarray | float | int):
        return None
    if torch and isinstance(x, torch.Tensor | torch.nn.Module):
        return "torch"
    if isinstance(x, Mapping | list | tuple):
        return next(filter(None, map(library_of, x.values() if isinstance(x, Mapping) else x)), None)
    return "jax" if jax and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(x)) else None


def read_start(x0: Any) -> tuple[Layout, Any]:
    """The layout of a start, and the start in plain numbers."""
    if isinstance(x0, Iterator):  # model.parameters(), or model.named_parameters().
        x0 = list(x0)
        if all(isinstance(part, tuple) and isinstance(part[0], str) for part in x0):
            x0 = dict(x0)
    if library := library_of(x0):
        layout = TreeLayout(library, x0)
        return layout, layout.start
    return Layout(x0), x0


class TreeLayout(Layout):
    """``restore`` gives dicts and lists of NumPy arrays; ``present`` and ``build`` give the user's form."""

    def __init__(self, library: str, example: Any) -> None:
        self.library = library
        # Arrays of whole numbers are indices or keys, unless there is nothing else to change.
        for self.whole in (False, True):
            self.slots: list[Slot] = []
            self.template, self.start = self.split(example, self.slots)
            if self.slots:
                break
        super().__init__(self.start)

    def split(self, part: Any, slots: list[Slot], declared: bool = False) -> tuple[Any, Any]:
        """A template, and plain numbers. Inside a ``declared`` class, Python's numbers are its settings."""
        library = adapter(self.library)
        if type(part) in (list, tuple):
            pairs = [self.split(child, slots, declared) for child in part]
            return Branch([pair[0] for pair in pairs], type(part)), [pair[1] for pair in pairs]
        named = library.children(part)
        if named or isinstance(part, Mapping):
            children, join = named or (part, Keyed(list(part)))
            found = {key: self.split(children[key], slots, declared or bool(named)) for key in children}
            plain = {key: pair[1] for key, pair in found.items()}
            return Branch([pair[0] for pair in found.values()], join), plain
        array = library.numbers(part)
        if array is None and isinstance(part, np.ndarray | np.number | float | complex | int):
            settings = type(part) in (bool, int) if declared else type(part) is bool
            array = None if settings else np.asarray(part) * 1.0
        if array is None or array.dtype.kind not in ("fciu" if self.whole else "fc"):
            return Constant(part), np.empty(0)
        first, is_complex = slots[-1].place.stop if slots else 0, array.dtype.kind == "c"
        slots.append(Slot(part, slice(first, first + array.size * (1 + is_complex)), array.shape, is_complex))
        return len(slots) - 1, array

    def build(self, arrays: list[Any], live: bool = True) -> Any:
        """The user's form, with an array for each slot. A module that is not ``live`` becomes a dict."""

        def fill(node: Any) -> Any:
            if isinstance(node, Branch):
                join = node.join if live else getattr(node.join, "named", node.join)
                return join([fill(child) for child in node.children])
            return node.value if isinstance(node, Constant) else arrays[node]

        return fill(self.template)

    def parts(self, w: Any) -> list[Any]:
        """Each slot's share of a flat vector, of NumPy's or JAX's."""
        pieces = [w[slot.place] for slot in self.slots]
        return [
            (piece[::2] + 1j * piece[1::2] if slot.complex else piece).reshape(slot.shape)
            for piece, slot in zip(pieces, self.slots, strict=True)
        ]

    def present(self, w: Vector) -> Any:
        like = adapter(self.library).like
        return self.build([like(*pair) for pair in zip(self.parts(w), self.slots, strict=True)], live=False)

    def flatten(self, x: Any, what: str = "x0") -> Vector:
        return super().flatten(self.split(x, [])[1] if library_of(x) else x, what)
