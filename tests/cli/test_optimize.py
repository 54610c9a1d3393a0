import json

import pytest
from pytest import approx


def test_a_formulas_minimum_is_printed_by_name(steepest):
    run = steepest("minimize", "(1-x)^2 + 100*(y-x^2)^2", "--start", "x=-1.2,y=1")
    assert run.code == 0 and run.out.startswith("Reached a local minimum")
    assert "  x = 1\n  y = 1\n" in run.out


def test_a_formula_may_start_with_a_minus_sign(steepest):
    found = steepest("maximize", "-(h-2)^2 + 5", "--bounds", "h=:1", "--json").json
    assert (found["status"], found["x"], found["fun"]) == ("minimum on a bound", {"h": 1}, 4)


def test_a_textbook_run_is_traced(steepest):
    options = "--start", "x=3,y=1", "--method", "gradient", "--learning-rate", 0.05, "--trace"
    assert steepest("minimize", "x^2 + 10*y^2", *options).out.splitlines()[2].split() == [
        "1",
        "2.7",
        "0",
        "7.29",
    ]
    assert steepest("minimize", "x^2 + 10*y^2", *options, "--json").json["trace"]["x"][1] == approx([2.7, 0])


def test_all_optima_are_listed_best_first(steepest):
    found = steepest("minimize", "x^4 - 2*x^2 + x/2", "--all", "--bounds", "x=-2:2", "--json").json
    assert [each["x"]["x"] for each in found] == approx([-1.0574538, 0.9304029])


def test_advice_uses_the_commands_own_options(steepest):
    run = steepest("minimize", "x^2 + 10*y^2", "--start", "x=3,y=1", "--learning-rate", 0.11)
    assert run.code == 1 and "--learning-rate 0.05" in run.out


def test_a_failure_is_still_strict_json(steepest):
    run = steepest("minimize", "log(x)", "--start", "x=-1", "--json")
    found = json.loads(run.out, parse_constant=pytest.fail)
    assert (run.code, found["status"], found["fun"]) == (1, "not finite", None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x.real"], "not arithmetic"),
        (["x + y", "--start", "x=1"], "uses y"),
        (["x^2", "--start", "x=one"], "'one' is not a number"),
        (["x^2", "--start", "x=1,x=2"], "twice"),
        (["x^2", "--bounds", "x=3"], "lower:upper"),
        (["x^2", "--bounds", "z=0:1"], "'z'"),
        (["x^2", "--all"], "--bounds"),
        (["x^2", "--starts", "5"], "for --all"),
        (["x^2", "--method", "best"], "Choose from"),
    ],
)
def test_bad_input_is_one_clear_line(steepest, arguments, words):
    run = steepest("minimize", *arguments)
    assert run.code == 2 and words in run.err and run.err.count("\n") == 1 and not run.out
