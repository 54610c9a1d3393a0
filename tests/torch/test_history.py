import math

import numpy as np
import pytest

import steepest
from steepest.torch import Optimizer
from steepest.torch.history import MOST_STRETCHES, History

CURVES = {
    "improving": [lambda t: 3 - t, lambda t: 1e6 * np.exp(-9 * t), lambda t: -5 * t],
    "settled": [lambda t: 1 + np.exp(-30 * t), lambda t: 2 + 0 * t, lambda t: np.exp(-30 * t) - 7],
    "diverging": [lambda t: 1 + 8 * (t - 0.4) ** 2, lambda t: np.exp(9 * t), lambda t: 1 + 3 * (t > 0.9)],
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("steps", [100, 1500])
@pytest.mark.parametrize(("status", "curve"), [(name, curve) for name in CURVES for curve in CURVES[name]])
def test_the_verdict_names_the_curve(status, curve, steps, sign):
    history, noise = History(), np.random.default_rng(0).normal(1, 0.02, steps)
    for loss in curve(np.linspace(0, 1, steps)) * noise:
        history.steps += 1
        history.add(sign * loss, [0.1])
    assert history.verdict(maximize=sign < 0).status == status
    assert len(history.ends) <= MOST_STRETCHES and sum(history.counts) == history.ends[-1] == steps


def verdict_on(losses):
    history = History()
    for loss in losses:
        history.steps += 1
        history.add(loss, [])
    return history.verdict(maximize=False).status


@pytest.mark.parametrize("steps", [40, 100, 400])
def test_skewed_noise_is_seldom_taken_for_a_trend(steps):
    found = [verdict_on(np.random.default_rng(seed).lognormal(size=steps)) for seed in range(60)]
    assert found.count("settled") >= 55 and found.count("diverging") <= 1


def test_a_recent_upset_is_not_called_settled():
    assert verdict_on([1.0] + [1e-7] * 399 + [4 * 0.9**k for k in range(100)]) == "unknown"


def test_no_verdict_without_losses_and_none_that_is_good_without_steps(task):
    optimizer = Optimizer(task.model.parameters())
    for step in range(30):
        optimizer.zero_grad()
        task.loss(step).backward()
        optimizer.step()
    assert optimizer.verdict.status == "unknown" and not optimizer.verdict.success
    assert task.train(optimizer, range(50)).verdict.success
    assert task.train(optimizer, range(30), lambda step: math.nan).verdict.status == "diverging"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_explain_draws_the_loss_and_each_layers_rate(task, language, tmp_path):
    task.model[2].bias.requires_grad_(False)
    optimizer = Optimizer(task.model.named_parameters())
    with pytest.raises(ValueError, match="no step"):
        steepest.explain(optimizer)
    task.train(optimizer, range(60), lambda step: 100.0 * (step == 40))
    page = steepest.explain(optimizer, language=language)
    loss, rates = page.sections
    assert loss.charts[0].traces[1]["x"] == [41] and len(loss.charts[0].traces[0]["y"]) == 59
    drawn = {trace["name"]: trace["y"][-1] for trace in rates.charts[0].traces}
    assert drawn | {"2.bias": 0.0} == optimizer.rates and "2.bias" in rates.notes[0]
    page.save(tmp_path / "run.html")
