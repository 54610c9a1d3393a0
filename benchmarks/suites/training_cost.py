"""A whole training step's time and the optimizer's state, against AdamW, on a million weights or more."""

import copy
import itertools
import re
import time

import torch
from torch import nn

from benchmarks.training import networks
from steepest.torch import Optimizer
from steepest.torch.eigenbasis import LATEST

STEPS = 2 * LATEST


def convolution():
    widths = (3, 64, 128, 256, 384)
    layers = [
        part
        for inputs, outputs in itertools.pairwise(widths)
        for part in (nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())
    ]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1536, 10)), torch.randn(32, 3, 32, 32)


CASES = {
    "perceptron, batch 32": lambda: (networks.perceptron(784, 1024, 1024, 10), torch.randn(32, 784)),
    "perceptron, batch 128": lambda: (networks.perceptron(784, 1024, 1024, 10), torch.randn(128, 784)),
    "deep perceptron, batch 256": lambda: (networks.perceptron(*[256] * 17), torch.randn(256, 256)),
    "convolution, batch 32": convolution,
    "transformer, 512 tokens": lambda: (networks.Transformer(256, 192, 64, 4), torch.randint(256, (8, 64))),
    "LSTM, 512 tokens": lambda: (networks.Recurrent(256, 448), torch.randint(256, (16, 32))),
}


def state_bytes(optimizer):
    return sum(t.nbytes for state in optimizer.state.values() for t in state.values() if torch.is_tensor(t))


def compare(model, X):
    """Steps alternate, over two periods of the bases' renewal as it is in a long run."""
    twin = copy.deepcopy(model)
    ours, peer = Optimizer(model.parameters()), torch.optim.AdamW(twin.parameters())
    seconds, shape = {ours: 0.0, peer: 0.0}, model(X).shape
    for step in range(-2, STEPS):
        if step == 0:
            for state in ours.state.values():
                state["step"] = state["renewed"] = 900
        target = torch.randn(shape)
        for network, optimizer in ((model, ours), (twin, peer)):
            began = time.process_time()
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(network(X), target)
            loss.backward()
            optimizer.step(**{"loss": loss} if optimizer is ours else {})
            seconds[optimizer] += (time.process_time() - began) * (step >= 0)
    return {
        "weights": float(sum(p.numel() for p in model.parameters())),
        "AdamW's step (ms)": 1000 * seconds[peer] / STEPS,
        "time ratio": seconds[ours] / seconds[peer],
        "state ratio": state_bytes(ours) / state_bytes(peer),
    }


def run(only):
    torch.set_num_threads(1)
    for name, make in CASES.items():
        if re.search(only, name):
            torch.manual_seed(0)
            yield {"model": name} | compare(*make())
