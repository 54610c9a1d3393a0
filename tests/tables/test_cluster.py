"""Fits on a real cluster of worker processes."""

import json
import os
import pickle
import socket
from collections import Counter
from dataclasses import dataclass

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

from steepest import Lasso, LinearRegression, LogisticRegression, MLPRegressor, Ridge
from steepest.cli import main
from steepest.models.linear import fit_linear
from steepest.models.settings import LinearSettings
from steepest.tables import cluster
from steepest.tables.rows import Block

rng = np.random.default_rng(0)
unit = rng.standard_normal((3000, 4))
y = np.sort(unit @ [1, -1, 0.5, 0] + rng.logistic(size=3000))
X = (unit + y[:, None] * [0.3, -0.2, 0.1, 0]) * [1, 1e3, 1e-2, 1] + 5
two, three = (y > 0).astype(int), np.digitize(y, [-1, 1])
weights = rng.uniform(0, 2, 3000)


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local:
        yield local


@pytest.fixture
def client(workers):
    with Client(workers) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (LinearRegression(), y),
        (Ridge([1, 100]), np.c_[y, two]),
        (Lasso(0.05), y),
        (LogisticRegression(), two),
        (LogisticRegression(C=0.1, l1_ratio=1), two),
        (LogisticRegression(class_weight="balanced"), three),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else repr(value),
)
def test_arrays_give_the_model_that_memory_gives(client, model, target):
    expected = clone(model).fit(X, target, weights)
    spread = da.from_array(X, chunks=(700, 3))
    model.fit(spread, da.from_array(target, chunks=1000), weights)
    assert model.result_.success
    assert model.result_.fun == pytest.approx(expected.result_.fun, rel=1e-8)
    method = "predict_proba" if is_classifier(model) else "predict"
    lazy = getattr(model, method)(spread)
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), getattr(expected, method)(X), atol=1e-4)


def test_a_frame_with_text_gaps_and_an_empty_partition(client):
    towns = rng.choice(["Ayr", "Ely", None], 3000)
    towns[-60::2], towns[:2000:50] = "Rye", "Ayr"
    table = pd.DataFrame({"a": np.where(weights > 0.1, X[:, 0], np.nan), "town": towns, "row": range(3000)})
    table["sold"] = np.where(rng.random(3000) < 0.2 + 0.6 * two, "yes", "no")
    spread = dd.from_pandas(table, npartitions=5)
    spread, table = (rows[~rows["row"].between(600, 1199)] for rows in (spread, table))
    model, expected = (
        LogisticRegression(C=np.inf).fit(rows[["a", "town"]], rows["sold"]) for rows in (spread, table)
    )
    assert model.model_.encoder == expected.model_.encoder
    assert_array_equal(model.predict(spread).compute(), expected.predict(table))
    assert model.score(spread, spread["sold"]) == expected.score(table, table["sold"])
    ours, theirs = model.summary(robust=True), expected.summary(robust=True)
    assert ours.title == theirs.title
    assert_allclose([term.error for term in ours.terms], [term.error for term in theirs.terms], rtol=1e-6)


def test_no_cluster_is_needed():
    spread = da.from_array(X, chunks=(700, 4))
    model = LinearRegression().fit(spread[spread[:, 3] > 5], da.from_array(y, chunks=700)[spread[:, 3] > 5])
    assert_allclose(model.coef_, LinearRegression().fit(X[X[:, 3] > 5], y[X[:, 3] > 5]).coef_)


def test_bad_input_gets_the_usual_errors(client):
    spread = da.from_array(X, chunks=(1000, 4))
    with pytest.raises(ValueError, match="NaN"):
        Ridge().fit(da.where(spread > 3000, np.nan, spread), y)
    with pytest.raises(ValueError, match="3000 rows"):
        Ridge().fit(spread, y[1:])
    with pytest.raises(ValueError, match="one class"):
        LogisticRegression().fit(spread, two * 0)
    with pytest.raises(TypeError, match="Dask"):
        MLPRegressor().fit(spread, y)


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegression(l1_ratio=1), Ridge()], ids=repr)
def test_only_weights_and_sums_travel(client, model, monkeypatch):
    sizes, on_each = [], cluster.on_each

    def measured(task, *parts, shared=()):
        results = on_each(task, *parts, shared=shared)
        sizes.extend(len(pickle.dumps(message)) for message in (shared, *results))
        return results

    monkeypatch.setattr(cluster, "on_each", measured)
    spread = da.random.default_rng(0).standard_normal((40_000, 4), chunks=(20_000, 4))
    model.fit(spread, spread[:, 0] + da.random.default_rng(1).logistic(size=40_000) > 0)
    assert 0 < max(sizes) < 2000


def exit_once(block, mark, task, *args):
    """End the first worker that gets here, in the middle of a pass."""
    try:
        os.close(os.open(mark, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return task(block, *args)
    os._exit(1)


@dataclass
class Fragile:
    """Rows whose fourth pass loses a worker."""

    rows: object
    mark: str
    passes: int = 0

    @property
    def shape(self):
        return self.rows.shape

    def map(self, task, *args):
        self.passes += 1
        return (
            self.rows.map(exit_once, self.mark, task, *args)
            if self.passes == 4
            else self.rows.map(task, *args)
        )


def assert_survives(rows, mark):
    calm = fit_linear(rows, LinearSettings("binary"))
    shaken = fit_linear(Fragile(rows, str(mark)), LinearSettings("binary"))
    assert mark.exists()
    assert_array_equal(shaken.result.x, calm.result.x)
    assert shaken.result.fun == pytest.approx(LogisticRegression(C=np.inf).fit(X, two).result_.fun, rel=1e-8)


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    assert_survives(
        LogisticRegression().fit(da.from_array(X, chunks=(500, 4)), two).model_.rows, tmp_path / "mark"
    )


def test_local_rows_are_shared_out_and_sent_again_to_replace_a_killed_worker(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "BLOCK_CELLS", 2000)
    with cluster.on_cluster(Block(X, two * 1.0), client.scheduler.address) as rows:
        assert sorted(Counter(rows.map(lambda _: os.getpid())).values()) == [3, 3]
        assert_survives(rows, tmp_path / "mark")


@pytest.mark.parametrize("memory", ["100kB", "1GB"])
def test_the_command_gives_the_same_model_and_scores_on_a_cluster(client, tmp_path, capsys, memory):
    pd.DataFrame(X[::6]).add_prefix("x").assign(y=two[::6]).to_csv(tmp_path / "rows.csv", index=False)

    def fit(*options):
        with pytest.raises(SystemExit, match="0"):
            main(["fit", str(tmp_path / "rows.csv"), "--target", "y", "--json", "--holdout", "20%", *options])
        result = json.loads(capsys.readouterr().out)
        return result["objective"], result["held_out"]["scores"]["log_loss"]["model"]

    assert fit("--scheduler", client.scheduler.address, "--memory", memory) == pytest.approx(fit(), rel=1e-6)


def test_an_address_without_a_scheduler(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Held but not listening, so nothing else can be there.
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(OSError, match="No Dask scheduler answers"),
            cluster.on_cluster(Block(X, y), address),
        ):
            pass
