import pytest
import torch
from torch import nn

from steepest.torch import Optimizer, rates


@pytest.mark.parametrize("shape", [(2, 2), (2, 500), (8, 3), (500, 2), (64, 64), (32, 16, 3, 3), (1000, 300)])
@pytest.mark.parametrize(
    "fill", [nn.init.normal_, nn.init.uniform_, nn.init.orthogonal_, nn.init.zeros_, nn.init.ones_]
)
def test_fresh_weights_do_not_look_trained(shape, fill):
    torch.manual_seed(0)
    assert not rates.looks_trained(fill(torch.empty(shape)))


def test_trained_weights_are_moved_more_gently(make):
    def first_rate(model):
        optimizer = Optimizer(model.parameters())
        model(torch.randn(8, 20)).sum().backward()
        optimizer.step()
        return next(iter(optimizer.rates.values()))

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 1))
    fresh, peer = first_rate(model), torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(300):
        peer.zero_grad()
        X = torch.randn(32, 20)
        (model(X) - X[:, :1] * X[:, 1:2]).square().mean().backward()
        peer.step()
    assert first_rate(model) < fresh / 5


def test_a_wider_layer_gets_a_lower_rate():
    narrow, wide = (
        rates.start(nn.Linear(width, 8).weight.detach(), rates.Model(1, False, False))["base"]
        for width in (64, 1024)
    )
    assert narrow == pytest.approx(4 * wide)
