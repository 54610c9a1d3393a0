"""Where a network's numbers lie in memory.

A layer is a matrix with a row for each input, then one for the bias, which multiplies a constant 1. It is
cut into panels of ``PANEL`` units, each stored in one piece, and all panels lie in one flat vector. So one
compiled loop serves every shape of network, and a panel is a piece of work that one thread can do alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Layer

Floats: TypeAlias = NDArray[np.float32]

# A tile of 6 rows by 16 columns fills 12 of AVX2's 16 registers, or 24 of NEON's 32.
TILE, PANEL = 6, 16
CACHE_LINE = 64

LAYER = np.dtype(
    [
        ("inputs", np.intp),  # with the constant 1
        ("units", np.intp),
        ("panels", np.intp),
        ("start", np.intp),  # in the flat weights
        ("mirror", np.intp),  # in the flat transposed weights
        ("below", np.intp),  # the first column of its inputs in a row of values
        ("above", np.intp),  # the same for its outputs
        ("end", np.intp),
        ("whitener", np.intp),  # in the flat whiteners, or -1 for none
        ("pace", np.float32),  # its own factor on the rate
    ],
    align=True,
)


class Examples(NamedTuple):
    """Scaled rows. Their inputs are ``dense``, or else the three arrays of a CSR matrix."""

    dense: Floats
    cells: Floats
    columns: NDArray[np.int32]
    starts: NDArray[np.int64]
    targets: Floats
    weights: Floats
    offset: Floats
    """Added to the scores; empty if there is none."""


def plan(sizes: Sequence[int], sparse: bool) -> NDArray[np.void]:
    """The places of the layers between these numbers of units, the inputs first."""
    layers, units = np.zeros(len(sizes) - 1, LAYER), np.array(sizes)
    inputs, panels = units[:-1] + 1, -(-units[1:] // PANEL)
    layers["inputs"], layers["units"], layers["panels"] = inputs, units[1:], panels
    layers["start"] = starts_of(inputs * panels * PANEL)
    layers["mirror"][1:] = starts_of(panels[:-1] * PANEL * units[2:])
    # An odd number of panels has room for the constant, and keeps a column's cells in different cache sets.
    widths = (units // PANEL + 1 | 1) * PANEL
    widths[0] *= not sparse
    edges = np.cumsum([0, *widths])
    layers["below"], layers["above"], layers["end"] = edges[:-2], edges[1:-1], edges[2:]
    layers["whitener"], layers["pace"] = -1, 1
    return layers


def starts_of(sizes: NDArray[Any]) -> NDArray[Any]:
    return np.cumsum(sizes) - sizes


def zeros(size: int) -> Floats:
    """Zeros that begin on a cache line, so that no panel's row straddles two."""
    room = np.zeros(size + CACHE_LINE // 4, np.float32)
    first = -room.ctypes.data % CACHE_LINE // 4
    return room[first : first + size]


def panels_of(matrix: NDArray[Any]) -> Floats:
    """A matrix as flat panels, the last filled up with zeros."""
    padded = np.zeros((len(matrix), -(-matrix.shape[1] // PANEL) * PANEL), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return padded.reshape(len(matrix), -1, PANEL).swapaxes(0, 1).ravel()


def pack(layers: Sequence[Layer]) -> Floats:
    return np.concatenate([panels_of(np.vstack(layer)) for layer in layers])


def unpack(flat: NDArray[Any], places: NDArray[np.void]) -> list[Layer]:
    """The layers in float64."""
    layers = []
    for inputs, units, panels, start, *_ in places.tolist():
        stack = flat[start : start + panels * inputs * PANEL].reshape(panels, inputs, PANEL)
        matrix = stack.swapaxes(0, 1).reshape(inputs, -1)[:, :units].astype(np.float64, order="C")
        layers.append(Layer(matrix[:-1], matrix[-1]))
    return layers
