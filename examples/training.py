"""Train a small convolutional network on handwritten digits, with no learning rate. Needs PyTorch."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import steepest

STEPS, HELD_OUT = 150, 400
torch.manual_seed(0)
digits, order = load_digits(), torch.randperm(1797)
X = torch.tensor(digits.images / 16, dtype=torch.float32)[order, None]
y = torch.tensor(digits.target)[order]
model = nn.Sequential(
    nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10)
)

optimizer = steepest.torch.Optimizer(model.named_parameters(), total_steps=STEPS)
for _ in range(STEPS):
    rows = torch.randint(HELD_OUT, len(X), (64,))
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(X[rows]), y[rows])
    loss.backward()
    optimizer.step(loss=loss)

result = optimizer.verdict
print(result)
print(f"Held-out accuracy: {(model(X[:HELD_OUT]).argmax(1) == y[:HELD_OUT]).float().mean():.1%}")
steepest.explain(optimizer).save("training.html")
