"""Default networks on raw tables, beside LightGBM, RealMLP, CatBoost and our own linear models.

The error is RMSE or log-loss, and the time is CPU seconds on one thread. Beside another model stands our mean
over its mean, so below 1 we are ahead. Peers are read from what ``python -m benchmarks.tabular_peers`` has
kept, and compared on the splits that it has reached. ``--only`` matches a table's name or its half.
"""

import os
import re
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

import steepest
from benchmarks.tabular_peers import PEERS, Fitted, Measurement, measure
from benchmarks.tabular_tables import SPLITS, Split, Table, halves, load, split

OTHERS = [*(peer.name for peer in PEERS), "linear"]


def fit_network(data: Split) -> Fitted:
    kind = steepest.NetworkRegressor if data.regression else steepest.NetworkClassifier
    return kind(random_state=data.seed).fit(data.X_train, data.y_train), data.X_test


def fit_linear(data: Split) -> Fitted:
    kind = steepest.LinearRegression if data.regression else steepest.LogisticRegression
    return kind().fit(data.X_train, data.y_train), data.X_test


def ratios(ours: list[Measurement], theirs: list[Measurement | None]) -> Measurement | None:
    """Our error and time over theirs, on the splits that both have."""
    pairs = [pair for pair in zip(ours, theirs, strict=True) if pair[1]]
    return Measurement(*np.divide(*np.mean(pairs, axis=0)).tolist()) if pairs else None


def compare(table: Table) -> tuple[Measurement, dict[str, Measurement | None]]:
    """Our mean over the splits, and its ratios to each other model's."""
    splits = [split(table, seed) for seed in range(SPLITS)]
    ours = [measure(fit_network, data) for data in splits]
    others = {peer.name: [peer.kept(table, data.seed) for data in splits] for peer in PEERS}
    others["linear"] = [measure(fit_linear, data) for data in splits]
    mean = Measurement(*np.mean(ours, axis=0).tolist())
    return mean, {name: ratios(ours, theirs) for name, theirs in others.items()}


def summary(half: str, other: str, by_table: dict[str, Measurement]) -> dict[str, Any]:
    errors, times = np.transpose(list(by_table.values()))
    return {
        "half": half,
        "over": other,
        "error, geometric mean": f"{gmean(errors):.3f}",
        "ahead on": f"{np.sum(errors < 1)} of {len(errors)}",
        "worst error": f"{errors.max():.3f} ({list(by_table)[errors.argmax()]})",
        "time, geometric mean": float(gmean(times)),
        "worst time": float(times.max()),
    }


def run_half(half: str, tables: list[Table]) -> Iterator[dict[str, Any]]:
    found: dict[str, dict[str, Measurement]] = {other: {} for other in OTHERS}
    # The first fit of each task loads the compiled code.
    for table in {table.regression: table for table in reversed(tables)}.values():
        measure(fit_network, split(table, 0))
        measure(fit_linear, split(table, 0))
    for table in tables:
        ours, over = compare(table)
        row = {half: table.name, "shape": "{:,} x {}".format(*load(table)[0].shape), **ours._asdict()}
        for other, ratio in over.items():
            row[f"error / {other}"] = f"{ratio.error:.3f}" if ratio else ""
            row[f"time / {other}"] = ratio.seconds if ratio else ""
            if ratio:
                found[other][table.name] = ratio
        yield row
    yield from (summary(half, other, by_table) for other, by_table in found.items() if by_table)


def run(only: str) -> Iterator[dict[str, Any]]:
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        for half, tables in halves().items():
            yield from run_half(half, [table for table in tables if re.search(only, f"{half} {table.name}")])
