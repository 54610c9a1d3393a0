"""Losses by name: as users give them, and as model files keep them."""

from numbers import Real
from typing import Any

import numpy as np

from steepest.models.losses.base import Loss
from steepest.models.losses.binomial import Binomial
from steepest.models.losses.gamma import Gamma
from steepest.models.losses.huber import Huber
from steepest.models.losses.poisson import Poisson
from steepest.models.losses.quantile import Quantile
from steepest.models.losses.softmax import Softmax
from steepest.models.losses.squared import Squared
from steepest.models.losses.tweedie import IdentityTweedie, Tweedie

NAMED: dict[str, type[Loss]] = {
    "squared": Squared,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
    "huber": Huber,
    "quantile": Quantile,
}
_SAVED = NAMED | {"softmax": Softmax, "identity tweedie": IdentityTweedie}
_USUAL = {"regression": Squared(), "binary": Binomial(), "multilabel": Binomial(), "multiclass": Softmax()}


def loss_for(task: str, loss: Any = None) -> Loss:
    """``loss``, which may be a name or a class; for None, the task's usual one.

    >>> loss_for("binary"), loss_for("regression", "tweedie")
    (Binomial(), Tweedie(power=1.5))
    """
    if loss is None:
        return _USUAL[task]
    found = NAMED.get(loss) if isinstance(loss, str) else loss
    found = found() if isinstance(found, type) and issubclass(found, Loss) else found
    if not isinstance(found, Loss):
        raise ValueError(
            f"Unknown loss {loss!r}. Choose from {', '.join(NAMED)}, or give a subclass of steepest.Loss."
        )
    return found


def is_built_in(loss: Loss) -> bool:
    return type(loss) in _SAVED.values()


def describe(loss: Loss) -> dict[str, Any]:
    """Plain JSON from which ``restore`` makes the loss again.

    >>> describe(Tweedie(1.2))
    {'name': 'tweedie', 'parameters': {'power': 1.2}}
    """
    kind = type(loss)
    name = next((name for name, known in _SAVED.items() if known is kind), None)
    fields = getattr(loss, "__dataclass_fields__") if name else vars(loss)  # noqa: B009
    parameters: dict[str, Any] = {field: getattr(loss, field) for field in fields}
    for field, value in parameters.items():
        if not isinstance(value, Real | str | None):
            raise ValueError(f"{loss.title} cannot be saved: its {field} is not a number or text. Pickle it.")
        parameters[field] = np.asarray(value).item()
    return {"name": name or f"class {kind.__name__}", "parameters": parameters}


def restore(saved: dict[str, Any]) -> Loss:
    """A user's own class must already be defined. No code is imported or run on a file's word."""
    name, parameters = saved["name"], saved["parameters"]
    if name in _SAVED:
        return _SAVED[name](**parameters)
    kinds = [kind for kind in _subclasses(Loss) if f"class {kind.__name__}" == name]
    if not (kinds := [kind for kind in kinds if kind not in _SAVED.values()]):
        raise ValueError(f"The model's loss is the {name}. Define or import it, and then load the model.")
    # A notebook's cell that was run twice leaves two, of which the later is meant.
    loss = object.__new__(kinds[-1])
    vars(loss).update(parameters)
    return loss


def _subclasses(kind: type[Loss]) -> list[type[Loss]]:
    return [found for child in kind.__subclasses__() for found in (child, *_subclasses(child))]
