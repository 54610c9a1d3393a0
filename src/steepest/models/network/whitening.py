"""The metric in which a layer's step is steepest: that in which its inputs are uncorrelated.

With ``C = LLᵀ`` the inputs' second moments, a layer's gradient ``G`` becomes ``L⁻¹G``, Adam works on that,
and ``L⁻ᵀ`` takes its step back. A step then moves the layer's sums as far along a faint combination of
inputs as along a strong one, which cuts the epochs needed several times over.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from steepest.models.network import team
from steepest.models.network.backprop import Network
from steepest.models.network.layout import Examples, Floats, starts_of

# The cost grows with the square of a layer's inputs, and beyond this it outweighs the epochs saved.
MAX_INPUTS = 520
# A table of fewer rows is damped more in proportion, as it cannot tell what a faint direction means.
AMPLE_ROWS = 10_000
SAMPLE_ROWS = 192
# The inputs change ever more slowly, so the metric lasts for these steps and a quarter of those so far.
LIFETIME = 16


class Whitening:
    """Keeps the network's ``whiteners`` up to date."""

    def __init__(self, places: NDArray[np.void], wanted: bool, damping: float) -> None:
        """Also notes in ``places`` where each layer's whitener lies."""
        chosen = wanted & (places["inputs"] <= MAX_INPUTS) & (places["above"] > 0)
        sizes = chosen * places["inputs"] ** 2
        places["whitener"], self.size = np.where(chosen, starts_of(sizes), -1), int(sizes.sum())
        self.damping = damping
        self.forget()

    def forget(self) -> None:
        self.moments: dict[int, Floats] = {}
        self.due = 0

    def renew(
        self,
        net: Network,
        examples: Examples,
        order: NDArray[np.intp],
        first: int,
        step: int,
        table_rows: int,
    ) -> int:
        """If it is due, measure the inputs of ``order`` from ``first``. Returns the steps until it is."""
        if not self.size:
            return sys.maxsize
        if step >= self.due:
            self.due = step + LIFETIME + step // 4
            rows = order.take(np.arange(first, first + min(SAMPLE_ROWS, len(order))), mode="wrap")
            damping = self.damping * max(AMPLE_ROWS / table_rows, 1)
            for layer, inputs in zip(net.layers, team.inputs_of(net, examples, rows), strict=True):
                if layer["whitener"] >= 0:
                    whitener = self._whitener(layer["whitener"], inputs, damping).ravel()
                    net.whiteners[layer["whitener"] :][: len(whitener)] = whitener
        return self.due - step

    def _whitener(self, key: int, inputs: Floats, damping: float) -> Floats:
        """``L⁻¹``, scaled to the size of the identity matrix."""
        with np.errstate(all="ignore"):  # Weights that blew up are found by their loss.
            found: Any = inputs.T @ inputs
            found *= len(found) / found.trace()
            self.moments[key] = found = (self.moments.get(key, found) + found) / 2
            damped = found + damping * np.eye(len(found), dtype=np.float32)
            # LAPACK's upper triangle in Fortran order is the lower one in C order.
            inverse = lapack.strtri(lapack.spotrf(damped.T, overwrite_a=True)[0], overwrite_c=True)[0].T
            return inverse / np.sqrt(np.square(inverse).sum() / len(inverse))
