import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from steepest import minimize
from steepest.functions.problem.formula import FUNCTIONS, MAX_LENGTH, Formula


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2 + 1", -8),
        ("2^x^2", 512),
        ("2*x² − 6÷x", 16),
        ("max(1, x, 2, -x, 0) + min(x, 7)", 6),
        ("x*pi + e", 3 * math.pi + math.e),
        ("x + 9^9^9^9", math.inf),
    ],
)
def test_a_formula_means_what_it_does_on_paper(text, value):
    with np.errstate(all="ignore"):
        assert Formula(text)(np.array([3.0])) == approx(value)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_functions_slope_matches_its_differences(name):
    formula = Formula(f"{name}({'x / y, y - x' if FUNCTIONS[name].arity == 2 else 'x * y'})")
    w, steps = np.array([0.3, 0.8]), 1e-6 * np.eye(2)
    assert formula.gradient(w) == approx([(formula(w + h) - formula(w - h)) / 2e-6 for h in steps], abs=1e-8)


def test_any_name_may_be_a_variable():
    result = minimize("(beta - 1)^2 + (N - 2)^2 + (e - 3)^2 + (λ - 4)^2", {"beta": 0, "N": 0, "e": 0, "λ": 0})
    assert result.x == approx({"beta": 1, "N": 2, "e": 3, "λ": 4})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("open('file')", "not one of"),
        ("x.real", "not arithmetic"),
        ("[x][0]", "not arithmetic"),
        ("x if x else 1", "not arithmetic"),
        ("x + 'a'", "not arithmetic"),
        ("x + 1j", "not arithmetic"),
        ("x # + y", "not arithmetic"),
        ("2x", r"with \* for every product"),
        ("(x", "each bracket closed"),
        ("sin(x, x)", "takes 1 argument"),
        ("1 + 2", "no variable"),
        ("x + 1e999", "largest"),
        pytest.param("x+" * MAX_LENGTH + "x", "limit is 10,000", id="long"),
        pytest.param("-" * 9000 + "x", "nested too deeply", id="deep"),
    ],
)
def test_what_is_not_arithmetic_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        Formula(text)


def test_a_long_sum_is_read():
    assert Formula("+".join(["x"] * 2000)).gradient(np.ones(1)) == [2000]


PIECES = [*"xye+-*/^(),. 0129_=<[]:'\\\0\n²π", "1e308", "max(", "sin(", "pow(", "lambda", "None", "if", "**"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_is_refused_or_has_a_value_and_a_gradient(text):
    formula = None
    with suppress(ValueError):
        formula = Formula(text)
    if formula:
        w = np.zeros(len(formula.names))
        with np.errstate(all="ignore"):
            assert isinstance(formula(w), float) and formula.gradient(w).shape == w.shape


@pytest.mark.parametrize("given", [{"x0": {"a": 0, "e": 0}}, {"x0": [0, 0]}, {"bounds": {"e": (0, 5)}}])
def test_a_start_or_a_bound_makes_e_a_variable(given):
    result = minimize("(a-1)^2 + (e-2)^2", **given)
    assert result.x == approx({"a": 1, "e": 2}) and "read as" not in result.message


def test_a_constant_is_said_to_be_one():
    assert "e is read as 2.71828" in minimize("(a-1)^2 + (e-2)^2").message
