"""The peers' networks, and their learning curves: held-out error after each epoch.

The curves take about 45 minutes of one core and do not depend on steepest, so they are kept on disk.
``python -m benchmarks.network_peers`` computes those that are missing.
"""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.timing import best_time

TABLES = (
    "magic_telescope",
    "california_housing",
    "bike_sharing",
    "letter",
    "covertype_15k",
    "adult",
    "mnist_10k",
)
SHAPES = ((100,), (256, 256))
SEEDS = (0, 1, 2)
BATCH = 200
DEFAULT_RATE = 1e-3
SWEEP_RATES = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
SWEEP_EPOCHS = {(100,): 100, (256, 256): 50}


@dataclass
class Split:
    """Four fifths of a table to train on, and the rest to score on."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    regression: bool

    @property
    def outputs(self) -> int:
        return 1 if self.regression or self.y.max() == 1 else int(self.y.max()) + 1

    def error(self, predicted: np.ndarray) -> float:
        """``1 − R²``, or the share of wrong classes."""
        if self.regression:
            return float(np.mean((predicted - self.y_test) ** 2) / self.y_test.var())
        return float(np.mean(predicted != self.y_test))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        if self.regression:
            return scores[:, 0]
        return scores[:, 0] > 0 if self.outputs == 1 else scores.argmax(axis=1)


@cache
def raw(table: str) -> Split:
    X, y = datasets.arrays(table)
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
    return Split(X[train], y[train], X[test], y[test], datasets.tables()[table]["task"] == "regression")


@cache
def scaled(table: str) -> Split:
    from sklearn.preprocessing import StandardScaler

    split = raw(table)
    scaler = StandardScaler().fit(split.X)
    y, y_test = split.y, split.y_test
    if split.regression:
        y, y_test = (y - y.mean()) / y.std(), (y_test - y.mean()) / y.std()
    return Split(scaler.transform(split.X), y, scaler.transform(split.X_test), y_test, split.regression)


def first_layers(split: Split, shape: tuple[int, ...], rng: np.random.Generator) -> list[list[np.ndarray]]:
    """Glorot's uniform start, as in scikit-learn."""
    layers = []
    for inputs, units in pairwise((split.X.shape[1], *shape, split.outputs)):
        bound = np.sqrt(6 / (inputs + units))
        layers.append([rng.uniform(-bound, bound, size).astype("f4") for size in ((inputs, units), units)])
    return layers


def shuffled_batches(split: Split, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(len(split.y))[: len(split.y) // BATCH * BATCH].reshape(-1, BATCH)


def jax_epochs(split: Split, shape: tuple[int, ...], seed: int, rate: Any) -> Iterator[Callable[[], Any]]:
    """Train for one jitted epoch at a time, and yield a function that gives the held-out scores."""
    import jax
    import optax

    def forward(layers: Any, X: Any) -> Any:
        for weights, bias in layers[:-1]:
            X = jax.nn.relu(X @ weights + bias)
        return X @ layers[-1][0] + layers[-1][1]

    def loss(layers: Any, X: Any, y: Any) -> Any:
        scores = forward(layers, X)
        if split.outputs > 1:
            return optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()
        return (optax.l2_loss if split.regression else optax.sigmoid_binary_cross_entropy)(
            scores[:, 0], y
        ).mean()

    @jax.jit
    def epoch(state: Any, X: Any, y: Any, batches: Any) -> Any:
        def step(state: Any, batch: Any) -> Any:
            layers, moments = state
            change, moments = adam.update(jax.grad(loss)(layers, X[batch], y[batch]), moments)
            return (optax.apply_updates(layers, change), moments), None

        return jax.lax.scan(step, state, batches)[0]

    rng, adam, predict = np.random.default_rng(seed), optax.adam(rate), jax.jit(forward)
    layers = jax.device_put(first_layers(split, shape, rng))
    state = layers, adam.init(layers)
    X, y, X_test = jax.device_put((split.X, split.y, split.X_test))
    while True:
        state = jax.block_until_ready(epoch(state, X, y, shuffled_batches(split, rng)))
        yield lambda layers=state[0]: np.asarray(predict(layers, X_test))


def torch_epochs(split: Split, shape: tuple[int, ...], seed: int, rate: float) -> Iterator[Callable[[], Any]]:
    """The same start, batches and rule as ``jax_epochs``, and so the same curve up to rounding."""
    import torch
    from torch.nn import functional

    def forward(X: Any) -> Any:
        for weights, bias in layers[:-1]:
            X = torch.addmm(bias, X, weights).relu_()
        return torch.addmm(layers[-1][1], X, layers[-1][0])

    def loss(scores: Any, y: Any) -> Any:
        if split.outputs > 1:
            return functional.cross_entropy(scores, y)
        if split.regression:
            return functional.mse_loss(scores[:, 0], y) / 2
        return functional.binary_cross_entropy_with_logits(scores[:, 0], y)

    rng = np.random.default_rng(seed)
    layers = [
        [torch.tensor(a, requires_grad=True) for a in layer] for layer in first_layers(split, shape, rng)
    ]
    adam = torch.optim.Adam([array for layer in layers for array in layer], rate, fused=True)
    X, X_test = torch.tensor(split.X).float(), torch.tensor(split.X_test).float()
    y = torch.tensor(split.y, dtype=torch.int64 if split.outputs > 1 else torch.float32)
    while True:
        for batch in torch.tensor(shuffled_batches(split, rng)):
            adam.zero_grad()
            loss(forward(X[batch]), y[batch]).backward()
            adam.step()
        yield lambda: forward(X_test).detach().numpy()


def sklearn_fit(
    split: Split, shape: tuple[int, ...], seed: int, watch: Callable[[Any], None], **options: Any
) -> None:
    """A default fit, with ``watch(model)`` called after each epoch."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    class Watched(MLPRegressor if split.regression else MLPClassifier):
        def _update_no_improvement_count(self, *args: Any) -> None:
            watch(self)
            super()._update_no_improvement_count(*args)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        Watched(hidden_layer_sizes=shape, random_state=seed, **options).fit(split.X, split.y)


class Curves:
    """The curves of one table, shape and seed. One that is not on disk is computed if ``fill``, else None."""

    def __init__(self, table: str, shape: tuple[int, ...], seed: int, fill: bool = False) -> None:
        self.table, self.shape, self.seed, self.fill = table, shape, seed, fill

    def sklearn(self) -> list[float] | None:
        def compute() -> list[float]:
            split, errors = scaled(self.table), []
            sklearn_fit(
                split, self.shape, self.seed, lambda m: errors.append(split.error(m.predict(split.X_test)))
            )
            return errors

        return self._kept("sklearn", compute)

    def adam(self) -> list[float] | None:
        """JAX and PyTorch at the default rate, for as many epochs as scikit-learn chose to run."""
        return self._kept("adam", lambda: self._jax(DEFAULT_RATE, len(self.sklearn())))

    def cosine(self, rate: float) -> list[float] | None:
        def compute() -> list[float]:
            import optax

            epochs = SWEEP_EPOCHS[self.shape]
            return self._jax(
                optax.cosine_decay_schedule(rate, epochs * (len(raw(self.table).y) // BATCH)), epochs
            )

        return self._kept(f"cosine{rate:g}", compute)

    def best_cosine(self) -> list[float] | None:
        """At the rate of the sweep that ends best with the first seed."""
        first = Curves(self.table, self.shape, SEEDS[0], self.fill)
        sweep = {rate: first.cosine(rate) for rate in SWEEP_RATES}
        return self.cosine(min(sweep, key=lambda rate: sweep[rate][-1])) if all(sweep.values()) else None

    def _jax(self, rate: Any, count: int) -> list[float]:
        split = scaled(self.table)
        epochs = jax_epochs(split, self.shape, self.seed, rate)
        return [split.error(split.decide(next(epochs)())) for _ in range(count)]

    def _kept(self, peer: str, compute: Callable[[], list[float]]) -> list[float] | None:
        name = f"{self.table}-{'x'.join(map(str, self.shape))}-{self.seed}-{peer}"
        path = datasets.CACHE / "network" / f"{name}.json"
        if self.fill and not path.exists():
            start = time.process_time()
            errors = compute()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(errors))
            print(
                f"{name}: {errors[-1]:.4f} after {len(errors)} epochs, {time.process_time() - start:.0f} s",
                flush=True,
            )
        return json.loads(path.read_text()) if path.exists() else None


def epoch_seconds(table: str, shape: tuple[int, ...]) -> dict[str, float]:
    """Each peer's shortest epoch, on the threads that this process was started with."""
    split, stamps = scaled(table), []
    sklearn_fit(split, shape, 0, lambda _: stamps.append(time.perf_counter()), max_iter=3)
    seconds = {"scikit-learn": min(np.diff(stamps))}
    for peer, train in {"PyTorch": torch_epochs, "JAX": jax_epochs}.items():
        seconds[peer] = best_time(partial(next, train(split, shape, 0, DEFAULT_RATE)), 0.1, at_least=3)
    return seconds


if __name__ == "__main__":
    for shape in SHAPES:
        for seed in SEEDS:
            for table in TABLES:
                curves = Curves(table, shape, seed, fill=True)
                curves.sklearn(), curves.adam(), curves.best_cosine()
