"""Checks of estimators' parameters, made in ``fit`` as scikit-learn expects."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def number(name: str, value: Any, low: float = 0, high: float = math.inf, *, whole: bool = False) -> Any:
    """``value``, if it is a finite number from ``low`` to ``high``."""
    kind: type = Integral if whole else Real
    if issubclass(type(value), kind) and low <= value <= high and math.isfinite(value):
        return int(value) if whole else float(value)
    span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise ValueError(f"{name} must be a {'whole' if whole else 'finite'} number {span}, not {value!r}.")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str | None]) -> Any:
    if not isinstance(value, str | None) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def seed_of(random_state: Any) -> int:
    """From any of scikit-learn's forms: a number, a ``RandomState`` or None."""
    if isinstance(random_state, Integral):
        return number("random_state", random_state, whole=True)
    return int(check_random_state(random_state).randint(2**31 - 1))
