"""The PyTorch optimizer against a sweep of AdamW, and against the optimizers that need no sweep."""

import itertools
import math
import re
from statistics import geometric_mean

import torch

from benchmarks import datasets
from benchmarks.training import race, workloads
from steepest.torch import Optimizer

# Shares of the peers' steps. Each is a run of its own, since the rate follows total_steps.
SHARES = (1.0, 0.5, 0.25, 0.125)


def ours(model, steps):
    optimizer = Optimizer(model.parameters(), total_steps=steps)
    return lambda loss: optimizer.step(loss=loss), lambda job: None


def needed(runs, loss):
    """The share of the steps and the seconds to reach a loss, between the runs on each side of it.

    A loss that even the whole run misses counts as twice that run.
    """
    if runs(1.0).loss > loss:
        return 2.0, 2 * runs(1.0).seconds
    for long, short in itertools.pairwise(SHARES):
        if runs(short).loss > loss:
            part = math.log(loss / runs(long).loss) / math.log(runs(short).loss / runs(long).loss)
            return long * (short / long) ** part, runs(long).seconds ** (1 - part) * runs(
                short
            ).seconds ** part
    return short, runs(short).seconds


def compare(workload, scale, steps, seeds=race.SEEDS):
    found = {}

    def runs(share):
        if share not in found:
            found[share] = race.mean(
                race.train(workload, scale, round(share * steps), k, ours) for k in seeds
            )
        return found[share]

    rate, swept = race.swept(workload, scale, steps)
    name, untuned = race.best_untuned(workload, scale, steps)
    return {
        "case": f"{workload.__name__} {scale}x {steps}",
        "AdamW's best rate": float(rate),
        "its loss": swept.loss,
        "loss ratio": runs(1.0).loss / swept.loss,
        "steps ratio": needed(runs, swept.loss)[0],
        "best untuned": name,
        "time ratio": needed(runs, untuned.loss)[1] / untuned.seconds,
    }


def run(only):
    if not datasets.tables():
        return
    torch.set_num_threads(1)
    for half, chosen in (("development", workloads.DEVELOPMENT), ("held apart", workloads.HELD_APART)):
        rows = []
        for case in itertools.product(chosen, race.SCALES, race.LENGTHS):
            if re.search(only, "{} {.__name__} {}x {}".format(half, *case)):
                rows.append(compare(*case))
                yield rows[-1]
        if rows:
            means = {key: geometric_mean(row[key] for row in rows) for key in rows[0] if "ratio" in key}
            yield dict.fromkeys(rows[0], "") | {"case": f"**{half}**"} | means
