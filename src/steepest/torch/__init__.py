"""An optimizer for PyTorch with no learning rate to choose."""

from steepest.torch.history import Trend
from steepest.torch.optimizer import Optimizer

__all__ = ["Optimizer", "Trend"]
