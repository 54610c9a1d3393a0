"""The losses, one class a file. Each sees only targets and raw scores, so all models share them."""

from steepest.models.losses.base import Loss
from steepest.models.losses.binomial import Binomial
from steepest.models.losses.gamma import Gamma
from steepest.models.losses.huber import Huber
from steepest.models.losses.names import NAMED, describe, loss_for, restore
from steepest.models.losses.poisson import Poisson
from steepest.models.losses.quantile import Quantile
from steepest.models.losses.softmax import Softmax
from steepest.models.losses.squared import Squared
from steepest.models.losses.targets import TargetError, check_targets
from steepest.models.losses.tweedie import IdentityTweedie, Tweedie, tweedie_loss

__all__ = [
    "NAMED",
    "Binomial",
    "Gamma",
    "Huber",
    "IdentityTweedie",
    "Loss",
    "Poisson",
    "Quantile",
    "Softmax",
    "Squared",
    "TargetError",
    "Tweedie",
    "check_targets",
    "describe",
    "loss_for",
    "restore",
    "tweedie_loss",
]
