"""The page that ``fit --report`` writes says what the command prints."""

import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from steepest.cli.describe import SCORE_NAMES
from steepest.report.choice import Choice, select
from steepest.report.guard import DrawingWarning

pytestmark = pytest.mark.filterwarnings("error::steepest.report.guard.DrawingWarning")


class Page:
    def __init__(self, path="page.html"):
        text = Path(path).read_text(encoding="utf-8")
        self.body = re.search("<main>.*</main>", text, re.DOTALL)[0]
        self.literal = re.search(r"const \{ sliders, sections \} = (.*?);</script>", text)[1]
        data = json.loads(self.literal, object_hook=lambda o: Choice(*o.values()) if "$slider" in o else o)
        self.sliders, self.sections = data["sliders"], data["sections"]

    def part(self, section):
        return re.search(f'<section id="{section}".*?</section>', self.body, re.DOTALL)[0]

    def text(self, section):
        return html.unescape(re.sub("<[^>]*>", " ", self.part(section)))

    def tables(self, section):
        return [
            [
                [html.unescape(cell) for cell in re.findall("<td[^>]*>(.*?)</td>", row)]
                for row in re.findall("<tr>(.*?)</tr>", table)[1:]
            ]
            for table in re.findall("<table>(.*?)</table>", self.part(section))
        ]

    def chart(self, section, name, **positions):
        starts = {name: slider["start"] for name, slider in self.sliders.items()}
        return select(self.sections[section]["charts"][name], starts | positions)


def figure(text):
    return None if text == "undefined" else float(text.replace("−", "-"))


def near(value):
    return pytest.approx(value, rel=6e-4, abs=1e-12)


@pytest.fixture
def fit(steepest):
    """Fits a table, and checks every score and coefficient on the page against the JSON."""

    def run(columns, *options):
        pl.DataFrame(columns).write_csv("rows.csv")
        run = steepest("fit", "rows.csv", "--target", "y", "--report", "page.html", "--json", *options)
        assert run.code < 2, run.err
        printed, page = json.loads(run.out), Page()
        if scores := (printed["held_out"] or {}).get("scores"):
            (rows,) = page.tables("quality")
            assert len(rows) == len(scores)
            for (name, *cells), (key, figures) in zip(rows, scores.items(), strict=True):
                expected = [figures[each] for each in ("model", "constant", "low", "high") if each in figures]
                assert [*map(figure, cells[: len(expected)])] == [near(value) for value in expected]
                assert name.lower() == SCORE_NAMES[key].lower()
                assert f"<dt>{name}</dt><dd>{cells[0]}</dd>" in page.part("verdict")
        outputs = page.sliders.get("coefficients", {"labels": [""]})["labels"]
        shown = {
            (output, row[0]): row[1:]
            for output, rows in zip(outputs, page.tables("coefficients"), strict=True)
            for row in rows
        }
        for term in printed["coefficients"]:
            cells = shown[term["output"], term["name"]]
            assert figure(cells[0]) == near(term["coefficient"])
            if term["low"] is not None:
                assert [*map(figure, cells[1].split(" to "))] == [near(term["low"]), near(term["high"])]
        assert [*map(figure, page.sections["coefficients"]["readings"])] == [
            *map(near, printed["measures"].values())
        ]
        assert all(note in page.text("coefficients") for note in printed["notes"])
        return printed, page

    return run


def line_rows(count=120, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(5, 50, count).round(2)
    return {"x": x, "y": (1 + 0.1 * x + 0.03 * x * rng.standard_normal(count)).round(3)}


def class_rows(names, count=150, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(count) % len(names)
    return {"u": y + rng.standard_normal(count), "v": rng.standard_normal(count), "y": np.array(names)[y]}


def assert_path_ends_on_the_model(printed, page):
    intercept, slope = (term["coefficient"] for term in printed["coefficients"][:2])
    line = page.chart("learning", "fit")["data"][1]
    assert line["y"] == pytest.approx(intercept + slope * np.array(line["x"]), abs=1e-3)
    losses = page.chart("learning", "loss")["data"][0]["y"]
    assert (len(losses) - 1, losses[-1]) == (printed["steps"], pytest.approx(printed["objective"]))
    if len(printed["coefficients"]) == 2:
        path = page.chart("hill", "hill")["data"][1]
        assert (path["x"][-1], path["y"][-1]) == pytest.approx((slope, intercept))


@pytest.mark.parametrize("options", [(), ("--robust",), ("--cv", 3), ("--holdout", "25%")])
def test_a_line_has_the_printed_scores_errors_and_path(fit, steepest, options):
    printed, page = fit(line_rows(), *options)
    assert_path_ends_on_the_model(printed, page)
    assert ("robust (HC1)" in page.text("coefficients")) == ("--robust" in options)
    assert printed == steepest("fit", "rows.csv", "--target", "y", "--json", *options).json


def test_weights_count_in_every_picture(fit):
    # Each combination is one row, so without its count nothing predicts anything.
    cells = np.array([(a, b, y) for a in range(6) for b in range(4) for y in (0, 1)])
    a, b, y = cells.T
    counts = np.where(y, 2 + 6 * a**2, 150 - 29 * a) * np.where(b == 0, 1, 1 + y * b / 4).round()
    printed, page = fit({"a": a, "b": b, "y": y, "n": counts}, "--weights", "n")
    auc, roc = printed["held_out"]["scores"]["auc"]["model"], page.chart("quality", "roc")["data"][0]
    assert auc > 0.7 and np.trapezoid(roc["y"], roc["x"]) == pytest.approx(auc, abs=2e-3)
    assert figure(roc["name"].split()[-1]) == near(auc)
    assert np.array(page.chart("quality", "confusion")["data"][0]["text"], float).sum() == counts.sum()
    per_sd = sorted((term["per_sd"] for term in printed["coefficients"][1:]), key=abs, reverse=True)
    assert page.chart("coefficients", "coefficients")["data"][1]["x"] == pytest.approx(per_sd)


@pytest.mark.parametrize("names", [("b", "d"), ("b", "c", "d")])
def test_a_class_that_only_the_test_file_has_shifts_no_label(fit, names):
    test = pl.DataFrame(class_rows(("a", *names), 60, seed=1))
    test.write_csv("test.csv")
    printed, page = fit(class_rows(names), "--test", "test.csv")
    confusion = page.chart("quality", "confusion")
    counts = np.array(confusion["data"][0]["text"], float)
    assert confusion["layout"]["xaxis"]["ticktext"] == ["a", *names] and not counts[:, 0].any()
    assert counts.trace() / 60 == pytest.approx(printed["held_out"]["scores"]["accuracy"]["model"])
    assert page.chart("quality", "roc")["data"][0]["name"].startswith(f"{names[1]}: ")
    assert "never predicts them: a." in page.text("quality")


def test_a_test_file_gives_the_models_own_steps_a_held_out_loss(fit):
    pl.DataFrame(line_rows(40, seed=1)).write_csv("test.csv")
    printed, page = fit(line_rows(), "--test", "test.csv")
    rmse = printed["held_out"]["scores"]["rmse"]["model"]
    assert page.chart("learning", "loss")["data"][1]["y"][-1] == pytest.approx(rmse**2 / 2)


def test_separated_classes_are_not_called_the_best_fit(fit):
    x = np.arange(40.0) % 20 + 0.5
    printed, page = fit({"x": x, "y": np.where(x > 10, "yes", "no")})
    assert printed["separation"] is not None
    assert "separated" in page.text("verdict") and "Found the best fit" not in page.body


def test_one_separated_level_is_named_and_the_other_columns_keep_their_intervals(fit):
    printed, page = fit(class_rows(("no", "yes")) | {"site": ["rare", *["usual"] * 149]})
    assert printed["separation"] == ["site=rare"] and "separated by site=rare" in page.text("verdict")
    assert (
        "The others are fitted without one" in page.text("verdict")
        and "loss" in page.sections["learning"]["charts"]
    )


@pytest.mark.parametrize(
    "options",
    [
        ("--model", "poisson", "--exposure", "years", "--drop", "site"),
        ("--model", "poisson", "--exposure", "years", "--cluster", "site"),
        *(("--model", name, "--drop", "site") for name in ("gamma", "tweedie", "huber", "quantile")),
    ],
)
def test_other_losses_have_the_printed_figures(fit, options):
    rng = np.random.default_rng(0)
    x, years = rng.uniform(0, 2, 200), rng.uniform(0.5, 4, 200)
    rows = {
        "kind": rng.choice(list("abc"), 200),
        "x": x,
        "years": years,
        "site": rng.choice(list("pqrstuvwxyz"), 200),
    }
    printed, page = fit(rows | {"y": 1 + rng.poisson(years * np.exp(1 + x))}, *options)
    assert ("clusters" in page.text("coefficients")) == ("--cluster" in options)
    per_sd = sorted((term["per_sd"] for term in printed["coefficients"][1:]), key=abs, reverse=True)
    assert page.chart("coefficients", "coefficients")["data"][1]["x"] == pytest.approx(per_sd)


def test_folds_with_another_reference_level_do_not_turn_the_line_round(fit):
    rng = np.random.default_rng(0)
    for seed in range(3):
        rows = {"group": ["a", "b"] * 50, "y": np.tile([0, 5], 50) + rng.standard_normal(100)}
        printed, page = fit(rows, "--seed", seed)
        assert_path_ends_on_the_model(printed, page)
        assert f"group = {printed['columns'][0]['reference']}" in page.text("coefficients")


def test_folds_that_lack_a_column_of_the_model_still_give_a_page(fit):
    rows = line_rows(30)
    printed, page = fit(rows | {"x": [None, *rows["x"][1:]]})
    assert_path_ends_on_the_model(printed, page)
    assert len(page.chart("learning", "fit")["data"][0]["x"]) == 29
    fit(rows | {"kind": ["rare", *["usual"] * 29]})


def test_a_failure_to_draw_costs_neither_the_fit_nor_the_rest_of_the_page(steepest, monkeypatch):
    monkeypatch.setattr("steepest.report.model.compose.learning", lambda *_: 1 / 0)
    pl.DataFrame(line_rows()).write_csv("rows.csv")
    command = "fit", "rows.csv", "--target", "y", "--json", "--save", "model.npz", "--report", "page.html"
    with pytest.warns(DrawingWarning, match="How it learned"):
        assert steepest(*command).json["success"]
    assert "ZeroDivisionError" in Page().text("failed") and Page().tables("coefficients")

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    Path("model.npz").unlink()
    monkeypatch.setattr("steepest.report.explain.explain", full)
    run = steepest(*command)
    assert run.code == 2 and json.loads(run.out)["success"] and Path("model.npz").exists()


def test_the_page_holds_nothing_of_a_column_that_the_model_does_not_use(fit):
    unused = {"email": [f"person{k}@example.org" for k in range(120)], "salary": np.arange(120) + 987654.25}
    printed, page = fit(line_rows() | unused, "--drop", "salary")
    assert "email" in printed["left_out"]
    assert not re.search("email|example.org|salary|9876[5-9]\\d\\.25", page.body + page.literal)
