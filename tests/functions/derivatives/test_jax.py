from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import rosen

from steepest import least_squares, minimize

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.filterwarnings("error")


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


class Line(NamedTuple):
    slope: object
    level: object


@pytest.mark.parametrize("fun", [rosenbrock, jax.jit(rosenbrock)])
def test_an_ordinary_start_gets_gradients_in_double_precision(fun):
    result = minimize(fun, np.full(40, 0.5))
    assert result.success and result.nfev < 1000 and type(result.x) is np.ndarray
    assert result.x == pytest.approx(np.ones(40), abs=1e-5)
    assert result.fun == pytest.approx(rosen(result.x), rel=1e-6)
    assert not jax.config.jax_enable_x64


def test_looking_for_jax_costs_a_numpy_function_no_call():
    calls = []
    for run, total in ((minimize, np.sum), (least_squares, np.asarray)):
        calls.clear()
        result = run(lambda x, total=total: calls.append(x) or total((x - 1) ** 2 + x), [0.0, 3.0])
        assert result.nfev == len(calls)


def test_a_pytree_comes_back_in_its_form_and_order():
    def f(p):
        return (p["z"] - 3) ** 2 + jnp.sum((p["line"].slope - 2) ** 2) + (p["line"].level + 1) ** 2

    start = {"z": jnp.array(0.0), "line": Line(jnp.zeros(2), jnp.array(0.0)), "key": jax.random.key(0)}
    x = minimize(f, start, bounds=[(0, 1), *[(None, None)] * 3]).x
    assert type(x["line"]) is Line and x["key"] is start["key"] and x["line"].slope.dtype == jnp.float32
    assert [x["z"].item(), *x["line"].slope.tolist(), x["line"].level.item()] == pytest.approx([1, 2, 2, -1])


def test_changed_data_is_never_answered_from_a_compiled_program():
    def f(x):
        return jnp.sum((x - centre) ** 2)

    for centre in (1.0, 2.0, np.array([3.0, 4.0]), np.array([5.0, 6.0]), jnp.ones(2), jnp.zeros(2) - 7):
        assert minimize(f, jnp.zeros(2)).x == pytest.approx(np.broadcast_to(centre, 2))


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: jnp.sum((x - 1) ** 2) if x[0] > 0 else jnp.sum((x - 1) ** 2) - x[0],
        lambda x: jnp.sum(x.at[:].add(-1) ** 2),
        lambda x: jax.lax.while_loop(
            lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] + (x[c[0]] - 1) ** 2), (0, 0.0)
        )[1],
        lambda x: jax.lax.scan(lambda c, v: (c + (v - 1) ** 2, None), jnp.float32(0), x)[0],
    ],
    ids=["if", "at", "while", "single precision only"],
)
def test_awkward_code_still_gets_gradients(fun):
    result = minimize(fun, jnp.array([-2.0, 3.0]))
    assert result.success and result.njev and result.x == pytest.approx(np.ones(2), abs=1e-4)


def test_numpy_inside_is_said_and_differenced():
    with pytest.warns(UserWarning, match="could not be differentiated"):
        result = minimize(lambda x: jnp.sum(np.square(np.asarray(x) - 1)), [0.0, 3.0])
    assert result.x == pytest.approx([1, 1])


@pytest.mark.parametrize("start", [[1.0, 1.0], jnp.ones(2)])
def test_least_squares_gets_an_exact_jacobian(start):
    t = np.linspace(0, 4, 30)
    result = least_squares(lambda p: p[0] * jnp.exp(-p[1] * t) - 3 * np.exp(-0.5 * t), start)
    assert result.success and result.njev and result.x == pytest.approx(np.array([3, 0.5]))
    assert result.jac[:, 0] == pytest.approx(np.exp(-0.5 * t), rel=1e-9)


def test_a_jax_constraint_beside_a_numpy_function():
    circle = {"type": "ineq", "fun": lambda x: 2 - jnp.dot(x, x)}
    result = minimize(lambda x: x[0] + x[1], [0.1, 0.3], constraints=circle)
    assert result.success and result.x == pytest.approx([-1, -1], abs=1e-8)
