import math

import pytest
import torch

from steepest.torch import Optimizer
from steepest.torch.spikes import Action, SpikeDetector


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e30])
@pytest.mark.parametrize("steps", [0, 20])
def test_a_gradient_that_is_not_finite_is_skipped_and_counted(task, bad, steps):
    optimizer = task.run(steps)
    before = task.weights()
    task.loss(0).backward()
    task.model[2].bias.grad[0] = bad
    optimizer.step()
    assert optimizer.skipped == 1 and torch.equal(task.weights(), before)
    task.train(optimizer, range(200))
    assert task.error() < 0.03 and "not finite: 1." in optimizer.verdict.message


@pytest.mark.parametrize("length", [1, 8])
def test_bad_batches_cost_next_to_nothing(make, length):
    clean, spoilt = make(), make()
    assert clean.run(250, total_steps=250).spikes == 0
    optimizer = Optimizer(spoilt.model.parameters(), total_steps=250)
    spoilt.train(optimizer, range(250), lambda step: 1e4 * (150 <= step < 150 + length))
    assert optimizer.spikes == 1 and spoilt.error() < 1.5 * clean.error()


@pytest.mark.parametrize("factor", [30.0, math.nan])
def test_ruined_weights_are_replaced_by_earlier_ones(task, factor):
    optimizer = task.run(230, total_steps=250)
    before = task.error()
    task.model[0].weight.data *= factor
    task.train(optimizer, range(230, 250))
    assert optimizer.history.rollbacks == 1 and task.error() < 1.5 * before


def test_a_lasting_change_of_the_data_is_learnt(task):
    optimizer = task.run(100)
    task.y, task.clean = task.y + 5, task.clean + 5
    task.train(optimizer, range(100, 400))
    assert optimizer.spikes == 1 and task.error() < 0.05


def test_rare_hard_batches_are_soon_taken_as_part_of_the_data():
    detector = SpikeDetector()
    actions = [detector.judge(5.0 if step % 50 == 49 else 0.1 + 0.01 * (step % 3)) for step in range(1000)]
    assert Action.ROLL_BACK not in actions and set(actions[500:]) == {Action.STEP}


def test_an_outlier_in_the_first_batch_is_forgotten(task):
    task.train(
        Optimizer(task.model.parameters(), total_steps=200), range(200), lambda step: 1e9 * (step == 0)
    )
    assert task.error() < 0.03


def test_a_return_to_earlier_weights_leaves_a_held_group_alone(task):
    first, _, last = task.model
    before = first.weight.clone()
    optimizer = Optimizer([{"params": first.parameters(), "rate_scale": 0}, {"params": last.parameters()}])
    task.train(optimizer, range(50), lambda step: 100.0 * (40 < step < 46))
    assert optimizer.history.rollbacks == 1 and torch.equal(first.weight, before)
