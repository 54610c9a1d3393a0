import pickle

import numpy as np
import pytest

from steepest.models.linear import fit_linear
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Block


class Blocks:
    """Rows in several blocks, as files and clusters hold them."""

    def __init__(self, block, cuts):
        self.shape = block.shape
        self.blocks = [block.take(slice(*ends)) for ends in zip([0, *cuts], [*cuts, None], strict=True)]

    def map(self, task, *args):
        task, args = pickle.loads(pickle.dumps((task, args)))
        return (pickle.loads(pickle.dumps(task(block, *args))) for block in self.blocks)


def fit_arrays(X, y, task="regression", l2=0.0, weights=None, cuts=None, start=None, names=(), **options):
    y = np.asarray(y, float)
    outputs = int(y.max()) + 1 if task == "multiclass" else y[0].size
    block = Block(np.asarray(X, float) if isinstance(X, list) else X, y, weights)
    settings = LinearSettings(task, outputs, Penalty(l2=l2), **options)
    return fit_linear(block if cuts is None else Blocks(block, cuts), settings, start=start, names=names)


def make_table(rows, columns, task="regression", seed=0):
    """Correlated columns in mixed units, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    scores = X @ rng.standard_normal((columns, 3)) / np.sqrt(columns)
    X = (X + rng.uniform(-3, 3, columns)) * 10 ** rng.uniform(-2, 2, columns)
    if task == "regression":
        return X, scores[:, 0] + rng.standard_normal(rows)
    return X, (scores + rng.gumbel(size=scores.shape))[:, : 2 if task == "binary" else 3].argmax(axis=1)


@pytest.fixture(scope="session")
def fit():
    return fit_arrays


@pytest.fixture(scope="session")
def table():
    return make_table
