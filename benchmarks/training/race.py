"""One training run, and the peers' runs, which are kept on disk."""

import json
import math
import time
from statistics import fmean
from typing import NamedTuple

import torch
from torch import nn

from benchmarks.datasets import CACHE

SCALES, LENGTHS, SEEDS = (1, 2), (200, 600), (0, 1, 2)
RATES = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1)


class Run(NamedTuple):
    loss: float
    seconds: float


def train(workload, scale, steps, seed, make):
    """``make(model, steps)`` returns one function that steps, given the loss, and one that ends the run."""
    torch.manual_seed(seed)
    job = workload(scale)
    began = time.process_time()
    step, finish = make(job.model, steps)
    for _ in range(steps):
        job.model.zero_grad()
        loss = job.loss(job.model, *job.batch())
        loss.backward()
        step(loss)
    finish(job)
    seconds = time.process_time() - began
    with torch.no_grad():
        loss = job.loss(job.model.eval(), *job.held_out).item()
    return Run(loss if math.isfinite(loss) else math.inf, seconds)


def mean(runs):
    return Run(*map(fmean, zip(*runs, strict=True)))


def scheduled(steps, *optimizers, before=lambda: None):
    """A twentieth of the steps to warm up, then a linear decay to zero."""
    warm = steps // 20
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda k: min((k + 1) / warm, (steps - k) / (steps - warm)))
        for each in optimizers
    ]

    def step(loss):
        before()
        for each in (*optimizers, *schedules):
            each.step()

    return step, lambda job: None


def adamw(rate):
    return lambda model, steps: scheduled(steps, torch.optim.AdamW(model.parameters(), rate))


def prodigy(model, steps):
    from prodigyopt import Prodigy

    return scheduled(steps, Prodigy(model.parameters()))


def schedule_free(model, steps):
    from schedulefree import AdamWScheduleFree

    optimizer = AdamWScheduleFree(model.parameters(), warmup_steps=steps // 20)
    optimizer.train()

    def finish(job):
        optimizer.eval()
        if any(isinstance(part, nn.BatchNorm2d) for part in model.modules()):
            with torch.no_grad():  # Its authors ask for the statistics to be renewed at the averaged weights.
                for _ in range(50):
                    job.loss(model, *job.batch())

    return lambda loss: optimizer.step(), finish


def muon(rate):
    """Muon on matrices and flattened filters, and AdamW on embeddings and vectors."""

    def make(model, steps):
        tables = {id(part.weight) for part in model.modules() if hasattr(part, "num_embeddings")}
        flat = {p: p.detach().flatten(1) for p in model.parameters() if p.ndim > 1 and id(p) not in tables}
        optimizers = [torch.optim.AdamW([p for p in model.parameters() if p not in flat])]
        optimizers += [torch.optim.Muon(flat.values(), rate)] if flat else []

        def share_gradients():
            for p, matrix in flat.items():
                matrix.grad = p.grad.flatten(1)

        return scheduled(steps, *optimizers, before=share_gradients)

    return make


# Muon runs at PyTorch's default rate and at its author's.
UNTUNED = {
    "AdamW 0.001": adamw(1e-3),
    "Prodigy": prodigy,
    "Schedule-Free": schedule_free,
    "Muon 0.001": muon(1e-3),
    "Muon 0.02": muon(0.02),
}


def kept(workload, scale, steps, name, make, seeds=SEEDS):
    """The mean over the seeds. Delete the cache after a change of workload, machine or PyTorch."""
    path = CACHE / "training" / f"{workload.__name__}_{scale}_{steps}.json"
    runs = json.loads(path.read_text()) if path.exists() else {}
    for seed in seeds:
        if f"{name}/{seed}" not in runs:
            runs[f"{name}/{seed}"] = train(workload, scale, steps, seed, make)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(runs))
    return mean(runs[f"{name}/{seed}"] for seed in seeds)


def swept(*case):
    """AdamW's best rate and its run. The five rates go on outwards for as long as the best is at an end."""

    def run(rate, seeds=SEEDS[:1]):
        return kept(*case, f"AdamW {rate:.1g}", adamw(rate), seeds)

    rates = list(RATES)
    while (best := min(rates, key=run)) in (min(rates), max(rates)):
        rates.append(sorted(rates)[-2] * 10 if best == max(rates) else sorted(rates)[1] / 10)
    finalists = {rate: run(rate, SEEDS) for rate in sorted(rates, key=run)[:2]}
    return min(finalists.items(), key=lambda pair: pair[1])


def best_untuned(*case):
    """The best peer that needs no sweep, and its run: of the best two on one seed, the better on all."""
    first = sorted(UNTUNED, key=lambda name: kept(*case, name, UNTUNED[name], SEEDS[:1]))
    return min(((name, kept(*case, name, UNTUNED[name])) for name in first[:2]), key=lambda pair: pair[1])
