"""PyTorch and JAX functions of 100,000 variables, against torch.optim.LBFGS and Optimistix's L-BFGS."""

import re
import time
from functools import partial

import numpy as np

import steepest

SIZE = 100_000
MOST_STEPS = 1000
# A peer is timed until it has come this near our value, as a share of the way from the start.
NEAR = 1e-12


def problems(xp, array):
    """Functions and starts, in the library ``xp``."""
    rng = np.random.default_rng(0)
    noisy = array(np.sin(np.arange(SIZE) / 500) + 0.3 * rng.standard_normal(SIZE))
    units = array(10 ** rng.uniform(-1, 1, SIZE))
    X, labels = array(rng.standard_normal((300, 100))), array(np.eye(1000)[rng.integers(1000, size=300)])

    def softmax(w):
        scores = X @ w.reshape(100, 1000)
        return xp.log(xp.exp(scores).sum(1)).sum() - (scores * labels).sum() + (w**2).sum()

    return {
        "Rosenbrock pairs": (
            lambda x: (100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2).sum(),
            np.tile([-1.2, 1], SIZE // 2) + 0.01 * rng.standard_normal(SIZE),
        ),
        "denoising": (
            lambda x: ((x - noisy) ** 2).sum() + xp.sqrt((x[1:] - x[:-1]) ** 2 + 0.01).sum(),
            np.zeros(SIZE),
        ),
        "mixed units": (lambda x: xp.sqrt(1 + (units * x - noisy) ** 2).sum(), np.zeros(SIZE)),
        "softmax regression": (softmax, np.zeros(SIZE)),
    }


def timed(job):
    began = time.process_time()
    return job(), time.process_time() - began


def torch_peer(f, start, goal, history=100):
    import torch

    x = start.clone().requires_grad_()
    limits = {"max_iter": MOST_STEPS, "tolerance_grad": 0, "tolerance_change": 0}
    optimizer = torch.optim.LBFGS([x], history_size=history, line_search_fn="strong_wolfe", **limits)

    def closure():
        optimizer.zero_grad()
        if (value := f(x)) <= goal:
            raise StopIteration
        value.backward()
        return value

    try:
        optimizer.step(closure)
    except StopIteration:
        return True
    return False


def jax_peer(f):
    import optimistix

    class UntilGoal(optimistix.LBFGS):
        def terminate(self, fn, y, args, options, state, tags):
            return ~state.first_step & (state.f_info.f <= args), optimistix.RESULTS.successful

    def with_goal(x, goal):
        return f(x)

    def run(f, start, goal):
        goal = np.asarray(goal)
        end = optimistix.minimise(with_goal, UntilGoal(0, 0), start, goal, max_steps=MOST_STEPS, throw=False)
        return bool(end.state.f_info.f <= goal)

    return run


def compare(f, start, peer, runs):
    """The last of the runs counts. JAX compiles in the first."""
    ours = [timed(lambda: steepest.minimize(f, start)) for _ in range(runs)]
    result, seconds = ours[-1]
    goal = result.fun + NEAR * (float(f(start)) - result.fun)
    theirs = [timed(lambda: peer(f, start, goal)) for _ in range(runs)]
    arrived, peer_seconds = theirs[-1]
    return {
        "verdict": result.status.value,
        "gradients": result.njev,
        "seconds": seconds,
        "peer's": peer_seconds if arrived else f"> {peer_seconds:.2g}",
        "speed-up": peer_seconds / seconds,
        "at the first run": theirs[0][1] / ours[0][1],
    }


def run(only):
    import jax
    import torch

    torch.set_num_threads(1)
    # Both load more of PyTorch at their first use.
    compare(lambda x: (x**2).sum(), torch.ones(2), torch_peer, 1)
    for name, (f, start) in problems(torch, torch.tensor).items():
        if re.search(only, name := f"PyTorch, {name}"):
            for history in (100, 10):  # The default, and a shorter one that is quicker.
                peer = partial(torch_peer, history=history)
                yield {"function": f"{name}, history {history}"} | compare(f, torch.tensor(start), peer, 1)
    with jax.enable_x64(True):
        for name, (f, start) in problems(jax.numpy, jax.numpy.array).items():
            if re.search(only, name := f"JAX, {name}"):
                yield {"function": name} | compare(f, jax.numpy.array(start), jax_peer(f), 2)
