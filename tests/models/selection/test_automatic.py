from dataclasses import dataclass, replace

import numpy as np
import pytest

from steepest.models.selection import fit_cross_validated
from steepest.models.selection.folds import deal, dealt_folds
from steepest.models.settings import LinearSettings
from steepest.tables.rows import Block


@dataclass
class Blocks:
    whole: Block

    @property
    def shape(self):
        return self.whole.shape

    def map(self, task, *args):
        for top in range(0, self.shape[0], 47):
            yield task(replace(self.whole.take(slice(top, top + 47)), start=top), *args)


def noisy(task):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 25))
    scores = 2 * X[:, :3] + rng.standard_normal((120, 3))
    y = {"regression": scores[:, 0], "binary": scores[:, 0] > 0, "multiclass": scores.argmax(axis=1)}[task]
    return Block(X, y * 1.0), LinearSettings(task, 3 if task == "multiclass" else 1)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_choice_is_inside_the_grid_and_the_same_in_blocks(task, l1_ratio):
    rows, settings = noisy(task)
    fitted = fit_cross_validated(rows, settings, l1_ratio=l1_ratio, folds=3)
    strengths, losses = fitted.statistics["cv_strengths"], fitted.statistics["cv_losses"]
    assert 0 < losses.argmin() < len(losses) - 1
    assert fitted.penalty.l1 + fitted.penalty.l2 == pytest.approx(strengths[losses.argmin()])
    in_blocks = fit_cross_validated(Blocks(rows), settings, l1_ratio=l1_ratio, folds=3)
    assert in_blocks.penalty.l2 == pytest.approx(fitted.penalty.l2)
    np.testing.assert_allclose(in_blocks.statistics["cv_losses"], losses, rtol=1e-2)
    np.testing.assert_allclose(in_blocks.layers[0].weights, fitted.layers[0].weights, atol=1e-6)


@pytest.mark.parametrize("period", [2, 5, 7, 10, 24])
def test_no_cycle_in_the_rows_falls_into_step_with_the_folds(period):
    counts = np.bincount(deal(np.arange(0, 1000 * period, period), 5))
    assert counts.min() > 170


def test_more_folds_than_rows_are_refused():
    with pytest.raises(ValueError, match="120 rows"):
        fit_cross_validated(*noisy("regression"), l1_ratio=1, folds=121)


@pytest.mark.parametrize("label", [int, float, "firm {}".format])
def test_a_cluster_lies_in_one_fold(label):
    codes = np.random.default_rng(0).integers(40, size=300)
    rows = Block(np.zeros((300, 1)), np.zeros(300), groups=np.array([label(code) for code in codes]))
    held = [set(codes[fold.test.weights > 0]) for fold in dealt_folds(rows, 4)]
    assert sum(map(len, held)) == len(set.union(*held)) == 40
