"""Neural networks: layers of units, fitted by backpropagation."""

from steepest.models.network.ensemble import fit_ensemble
from steepest.models.network.fit import continue_network, fit_network
from steepest.models.network.settings import NetworkSettings

__all__ = ["NetworkSettings", "continue_network", "fit_ensemble", "fit_network"]
