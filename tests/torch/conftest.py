import pytest
import torch
from torch import nn

from steepest.torch import Optimizer


class Task:
    """A small network learns a smooth function from noisy batches, which depend only on the step."""

    def __init__(self, dtype=torch.float32, scale=1.0, width=24):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(6, width), nn.ReLU(), nn.Linear(width, 1)).to(dtype)
        self.X = torch.randn(4096, 6).to(dtype)
        self.clean = scale * (self.X[:, :1] * self.X[:, 1:2] + self.X[:, 2:3])
        self.y = self.clean + 0.1 * scale * torch.randn(4096, 1).to(dtype)

    def loss(self, step, spoil=0.0):
        rows = slice(step % 64 * 64, step % 64 * 64 + 64)
        return (self.model(self.X[rows]) - self.y[rows] - spoil).square().mean()

    def train(self, optimizer, steps, spoil=lambda step: 0.0):
        for step in steps:
            optimizer.zero_grad()
            loss = self.loss(step, spoil(step))
            loss.backward()
            optimizer.step(loss=loss)
        return optimizer

    def run(self, steps, **options):
        return self.train(Optimizer(self.model.named_parameters(), **options), range(steps))

    def error(self):
        """The share of the variance that is left."""
        return ((self.model(self.X) - self.clean).float().square().mean() / self.clean.float().var()).item()

    def weights(self):
        return nn.utils.parameters_to_vector(self.model.parameters()).detach().clone()


@pytest.fixture
def make():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield Task
    torch.set_num_threads(threads)


@pytest.fixture
def task(make):
    return make()
