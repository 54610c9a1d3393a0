"""A SciPy call works through either door."""

from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy import optimize

import steepest

either = pytest.mark.parametrize(
    "minimize",
    [steepest.minimize, partial(optimize.minimize, method=steepest.scipy_method)],
    ids=["ours", "SciPy"],
)


@either
def test_args_jac_bounds_tol_and_callback(minimize):
    seen = []
    result = minimize(
        lambda x, scale: (scale * optimize.rosen(x), scale * optimize.rosen_der(x)),
        [-1.2, 1],
        args=(4,),
        jac=True,
        bounds=[(None, 0.5), (None, None)],
        tol=1e-9,
        callback=seen.append,
    )
    assert result.success and result["x"] == approx([0.5, 0.25]) and result.fun == approx(1)
    assert len(seen) == result.nit


@either
def test_maxiter(minimize):
    result = minimize(optimize.rosen, [-1.2, 1], options={"maxiter": 2})
    assert not result.success and result.nit == 2


@either
def test_a_callback_may_take_the_result_so_far_and_stop(minimize):
    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    result = minimize(optimize.rosen, [-1.2, 1], callback=stop)
    assert not result.success and 0.01 < result.fun < 1


@either
def test_an_option_of_no_use_is_a_warning(minimize):
    with pytest.warns(UserWarning, match="gtol"):
        assert minimize(optimize.rosen, [0, 0], options={"gtol": 1e-9}).success


def test_scipys_global_search_can_use_it():
    found = optimize.basinhopping(
        optimize.rosen, [0, 0], niter=2, minimizer_kwargs={"method": steepest.scipy_method}
    )
    assert found.x == approx([1, 1])


@either
def test_scipys_other_forms(minimize):
    seen, kinds = [], set()
    result = minimize(
        lambda x: kinds.add(type(x)) or np.sum((x - 1) ** 2),
        np.zeros(70),
        jac=False,
        bounds=zip([-1] * 70, [0.5] * 70, strict=True),
        callback=lambda intermediate_result: seen.append(dict(intermediate_result)),
    )
    assert (
        result.success and result.x == approx(0.5) and seen[-1]["fun"] == result.fun and kinds == {np.ndarray}
    )


def test_a_methods_name_may_be_in_any_case():
    assert steepest.minimize(optimize.rosen, [0, 0], method="l-bfgs-b").x == approx([1, 1], abs=1e-5)
