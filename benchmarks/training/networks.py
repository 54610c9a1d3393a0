"""The architectures of the workloads, with PyTorch's own initial weights."""

import itertools

import torch
from torch import nn
from torch.nn import functional as F


def perceptron(*sizes, activation=nn.ReLU):
    layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def convolution(width, classes=10):
    """For images of 14 by 14."""
    return nn.Sequential(
        *(nn.Conv2d(1, width, 3, 2, 1), nn.ReLU(), nn.Conv2d(width, 2 * width, 3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * width, 4 * width), nn.ReLU(), nn.Linear(4 * width, classes)),
    )


class Residual(nn.Sequential):
    def forward(self, x):
        return F.relu(x + super().forward(x))


def residual(width):
    def normalised(inputs, outputs, stride=1):
        return nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)

    wide = 2 * width
    return nn.Sequential(
        *(*normalised(1, width, 2), nn.ReLU(), *normalised(width, wide, 2), nn.ReLU()),
        Residual(*normalised(wide, wide), nn.ReLU(), *normalised(wide, wide)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(wide, 10)),
    )


class Transformer(nn.Module):
    def __init__(self, symbols, width, length, depth=2):
        super().__init__()
        self.symbols, self.places = nn.Embedding(symbols, width), nn.Embedding(length, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, symbols))
        self.mask = nn.Transformer.generate_square_subsequent_mask(length)

    def forward(self, text):
        x = self.symbols(text) + self.places.weight
        for block in self.blocks:
            x = block(x, self.mask, is_causal=True)
        return self.head(x)


class Recurrent(nn.Module):
    def __init__(self, symbols, width):
        super().__init__()
        self.symbols, self.head = nn.Embedding(symbols, width // 2), nn.Linear(width, symbols)
        self.memory = nn.LSTM(width // 2, width, batch_first=True)

    def forward(self, text):
        return self.head(self.memory(self.symbols(text))[0])


class Factors(nn.Module):
    """A rating as the product of a user's vector and an item's, plus the item's own level."""

    def __init__(self, users, items, width):
        super().__init__()
        self.users, self.items = nn.Embedding(users, width), nn.Embedding(items, width)
        self.levels = nn.Parameter(torch.zeros(items))
        for table in (self.users, self.items):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, pairs):
        user, item = pairs.T
        return (self.users(user) * self.items(item)).sum(1) + self.levels[item]
