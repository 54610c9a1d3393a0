"""A function as it is now, for use after the variables that it reads have moved on, as a loop's do."""

from types import CellType, CodeType, FunctionType
from typing import Any


def snapshot(fun: Any) -> Any:
    """The same code, with its global and enclosed names bound to their present objects. Nothing is copied."""
    if not isinstance(fun, FunctionType):
        return fun
    names = {name: fun.__globals__[name] for name in names_in(fun.__code__) if name in fun.__globals__}
    try:
        cells = tuple(CellType(cell.cell_contents) for cell in fun.__closure__ or ())
    except ValueError:  # An enclosed name has no value yet.
        return fun
    copy = FunctionType(fun.__code__, names, fun.__name__, fun.__defaults__, cells)
    copy.__kwdefaults__ = fun.__kwdefaults__
    return copy


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
