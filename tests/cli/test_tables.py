"""Ordinary tables that could be misread in silence, each with its right result."""

import io
import pickle
import shutil
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

import steepest as library

rng = np.random.default_rng(0)


@pytest.fixture
def fit(steepest):
    """Fit a frame's CSV, or a file, and give the facts."""

    def fit(table, *options):
        if isinstance(table, dict | pd.DataFrame):
            pd.DataFrame(table).to_csv("rows.csv", index=False)
        path = table if isinstance(table, str) else "rows.csv"
        return steepest(
            "fit", path, "--target", "y", "--save", "model", "--json", "--holdout", "none", *options
        ).json

    return fit


@pytest.fixture
def predict(steepest):
    """The predictions for a text, or for a file."""

    def predict(text, *options):
        if "\n" in text:
            Path("new.csv").write_text(text)
        run = steepest("predict", "model", "new.csv" if "\n" in text else text, *options)
        assert run.code == 0, run.err
        return pd.read_csv(io.StringIO(run.out)).prediction.tolist()

    return predict


def workbook(rows, style=None):
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": style or "General"})
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row, style)
    return "book.xlsx"


def slopes(facts):
    return {term["name"]: term["coefficient"] for term in facts["coefficients"]}


def test_nothing_of_an_unused_column_is_kept(steepest, fit):
    x = rng.normal(size=50)
    table = {"email": [f"secret{k}@example.org" for k in range(49)] + ["SECRET1@example.org"], "x": x}
    table |= {
        "site": "secret site",
        "y": [*2 * x[:-1], None],
        "town": ["Ayr", "Ely"] * 24 + ["Ayr", "secret"],
    }
    facts = fit(table, "--missing", "email=secret7@example.org", "--report", "page.html")
    assert facts["left_out"] == {"email": "an id", "site": "a constant"}
    for held in Path("model").read_bytes(), pickle.dumps(library.load("model")):
        assert b"secret" not in held.lower()
    assert b"@example.org" not in Path("page.html").read_bytes()


@pytest.mark.parametrize(
    "model",
    [library.LinearRegression(), library.RidgeCV(), library.LassoCV(), library.MLPRegressor(max_iter=2)],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_pickle_holds_no_row(model):
    X, y = pd.DataFrame(rng.normal(size=(200, 3))), rng.normal(size=200)
    held = pickle.dumps(model.fit(X, y))
    # A network keeps each column's range.
    cells = np.sort(np.c_[X, y], axis=0)[1:-1].ravel()
    assert not any(cell.tobytes() in held for cell in cells)
    assert sum(np.float32(cell).tobytes() in held for cell in cells) < X.shape[1]


def test_show_lists_what_an_old_file_leaked_and_saving_it_again_removes_that(steepest):
    shutil.copy(Path(__file__).parents[1] / "estimators/version_1/command.npz", "clean")
    with zipfile.ZipFile("clean") as clean, zipfile.ZipFile("old", "w") as old:
        for name in clean.namelist():
            leak = b'"readings": {"email": {"kind": "category", "levels": ["ann@example.org"]},'
            old.writestr(name, clean.read(name).replace(b'"readings": {', leak))
    assert "levels of email: 'ann@example.org'" in steepest("show", "old").out
    library.save(library.load("old"), "new")
    assert b"ann@" not in Path("new").read_bytes()


@pytest.mark.parametrize("last", [1, 5])
def test_rows_rated_average_are_data(fit, predict, last):
    rating = ["Poor", "Good"] * 38 + ["Average", "Poor", "Good", "Good"]
    rating = rating[: 80 - last] + ["Average"] * last
    table = {"name": "", "rating": rating, "note": "", "x": np.arange(80) % 3, "y": np.arange(80) % 3 + 1.5}
    assert fit(table)["rows"] == 80
    assert predict("rating,x\nPoor,1\nGood,3\nGood,2\nAverage,2\n") == pytest.approx([2.5, 4.5, 3.5, 3.5])
    assert len(predict("rating,x\nPoor,1\nGood,1\nAverage,1\n")) == 3


def test_keep_settles_a_row_that_adds_up(fit):
    table = {"shop": ["a", "b", "a", "b", "Total"], "x": [1, 2, 3, 5, 11], "y": [2, 4, 6, 9, 21]}
    assert (fit(table)["rows"], fit(table, "--keep", "Total")["rows"]) == (4, 5)


def test_one_prediction_for_each_row_of_data(fit, predict):
    fit({"room": ["A1", "10", "B2", "20"] * 5, "y": [1, 2, 3, 4] * 5})
    assert predict("room\nA1\n10\n20\n10\n20\n") == pytest.approx([1, 2, 4, 2, 4])
    fit({"x": [1, 2, 4], "y": [2, 4, 8]})
    assert predict(pd.DataFrame({"x": [1, None, 3, None]}).to_csv(index=False)) == pytest.approx([2, 4, 6, 4])


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "+05:30"])
def test_one_moment_gets_one_prediction_in_any_zone(fit, predict, zone):
    hours = pd.date_range("2024-03-20", periods=480, freq="h", tz="UTC").tz_convert(zone)
    noon = pd.Timestamp("2024-04-10T12:00Z")
    table = pd.DataFrame({"t": hours, "y": 100.0 * (hours.hour == noon.tz_convert(zone).hour)})
    table.to_parquet("rows.parquet")
    cells = ["2024-04-10T12:00Z", "2024-04-10T21:00+09:00", "2024-04-10 07:00-05:00"]
    objects = pd.DataFrame({"t": list(map(datetime.fromisoformat, cells))}, dtype=object)
    for source in table, "rows.parquet", None:
        fit(source) if source is not None else library.save(
            library.LinearRegression().fit(table[["t"]], table.y), "model"
        )
        assert predict("\n".join(["t", *cells])) == pytest.approx([100] * 3)
        for frame in objects, objects[::-1], pd.DataFrame({"t": cells}), library.read_table("new.csv"):
            assert library.load("model").predict(frame) == pytest.approx([100] * 3)


def test_a_typed_number_has_no_decimal_mark(fit, predict):
    Path("rows.csv").write_text("x;y\n0,5;1\n1,5;3\n2,25;4,5\n")
    fit("rows.csv")
    assert predict(workbook([["x"], [1.125]])) == pytest.approx([2.25])
    assert predict(workbook([["x"], [1.125], ["1.125"], ["?"]]), "--decimal", ",") == pytest.approx(
        [2.25, 2250, 3]
    )
    assert library.load("model").predict(pd.DataFrame({"x": [1.125, "1,5"]})) == pytest.approx([2.25, 3])


def test_a_fraction_is_not_taken_for_a_percentage(steepest, fit, predict):
    fit({"x": [f"{k}%" for k in range(0, 50, 5)], "y": range(0, 100, 10)})
    assert predict("x\n20%\n1%\n") + predict("x\n1%\n") + predict("x\n20\n") == pytest.approx([40, 2, 2, 40])
    assert "was in %" in steepest("predict", "model", workbook([["x"], [0.2]], "0%")).err
    assert "not a number in %" in steepest("predict", "model", workbook([["x"], [0.2], ["20%"]])).err
    with pytest.raises(ValueError, match="was in %"):
        library.load("model").predict(pd.DataFrame({"x": [0.2]}))
    fit(workbook([["x", "y"], [0.1, 1], [0.2, 2], [0.4, 5]], "0%"))
    Path("new.csv").write_text("x\n20%\n")
    assert "without a unit" in steepest("predict", "model", "new.csv").err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trained", [[True, False], [1, 0], ["yes", "no"]], ids=str)
def test_true_is_one(fit, predict, trained):
    fit({"flag": trained * 3, "y": [5, 5, 8, 2, 8, 2]})
    for cells in [True, False], [1, 0], [1.0, 0.0], ["TRUE", "false"]:
        frame = pd.DataFrame({"flag": cells})
        assert predict(frame.to_csv(index=False)) == pytest.approx([7, 3])
        assert library.load("model").predict(frame) == pytest.approx([7, 3])


@pytest.mark.filterwarnings("error")
def test_a_code_is_the_same_in_any_type(fit):
    fit({"code": ["0.1", "007", "1.50"] * 2, "y": [1, 2, 3] * 2}, "--categorical", "code")
    for dtype in np.float32, np.float64, "Float32":
        new = pd.DataFrame({"code": [0.1, 7, 1.5]}, dtype=dtype)
        assert library.load("model").predict(new) == pytest.approx([1, 2, 3])


def test_python_reads_cells_as_the_command_does(fit):
    table = pd.DataFrame({"side": ["west", "west", "east"] * 9, "age": [*range(20, 46), 999]})
    fit(table.assign(y=10 * (table.side == "east")), "--missing", "999")
    model = library.load("model")
    assert model.predict(pd.DataFrame({"side": ["East", " EAST"], "age": 30})) == pytest.approx([10, 10])
    assert model._encode(table)[-1].tolist() == [1, 32.5, 1]
    with pytest.warns(UserWarning) as caught:
        model.predict(pd.DataFrame({"side": ["north", "north", None], "age": 30}))
    assert [
        "1 row with a gap" in str(caught[0].message),
        "2 rows with a level" in str(caught[1].message),
    ] == [1, 1]


def test_a_years_months_do_not_swallow_its_trend(fit, predict):
    fit({"month": pd.date_range("2023-01-01", periods=12, freq="MS"), "y": range(100, 220, 10)})
    assert predict("month\n2024-01-01\n2024-02-01\n2024-03-01\n") == pytest.approx([220, 230, 240], abs=0.7)


def test_two_digit_years_keep_the_century_of_training(fit, predict):
    fit({"born": ["25/11/63", "13/01/55", "14/02/99"], "y": [1963.9, 1955.03, 1999.12]})
    assert predict("born\n01/07/30\n01/07/05\n") == pytest.approx([1930.5, 2005.5], abs=0.05)


@pytest.mark.parametrize("memory", ["1GB", "200kB"])
def test_sorted_codes_are_what_shuffled_ones_are(fit, memory):
    table = pd.DataFrame({"code": np.repeat(["10", "020", "A1", "B2"], 40_000)})
    table["y"] = np.repeat([1.5, 2.5, 3.5, 4.5], 40_000)
    table = table[::40] if memory == "200kB" else table
    assert slopes(fit(table, "--memory", memory)) == pytest.approx(
        slopes(fit(table.sample(frac=1, random_state=0)))
    )


def test_products_sorted_by_period_are_no_id(steepest):
    from steepest.tables.chunks import open_table
    from steepest.tables.roles import find_roles

    product = np.tile([f"p{k}" for k in range(19_000)], 12)
    pd.DataFrame(
        {"product": product, "receipt": np.char.add("r", np.arange(228_000).astype(str))}
    ).to_parquet("rows")
    with open_table("rows") as table:
        assert find_roles(table, ["product", "receipt"]).left_out == {"receipt": "an id"}


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_an_index_is_left_out_and_a_column_with_a_real_name_stays(fit, write):
    table = pd.DataFrame({"No": range(1, 101), "dose": range(1, 101), "observed": range(100, 0, -1)})
    table["y"] = np.where(rng.random(100) < 0.3, np.nan, table.dose * 2.0)
    getattr(table.sample(frac=1, random_state=0), write)("rows")
    facts = fit("rows", "--drop", "observed")
    assert list(facts["left_out"].values()) == ["a row number"] * 2
    assert slopes(facts)["dose"] == pytest.approx(2)
    assert "observed" in slopes(fit("rows", "--drop", "dose"))


def test_a_code_for_a_missing_age_is_asked_about(steepest, fit):
    age = rng.integers(20, 81, 200)
    pd.DataFrame({"age": [999, 999, *age[2:]], "y": 2 * age}).to_csv("rows.csv", index=False)
    run = steepest("fit", "rows.csv", "--target", "y")
    assert (run.code, "--missing=999" in run.err) == (2, True)
    assert slopes(fit("rows.csv", "--missing", "999"))["age"] == pytest.approx(2)
    assert slopes(fit("rows.csv", "--keep", "999"))["age"] < 0.5


def test_coefficients_line_up_with_the_columns():
    X = pd.DataFrame(
        {"town": rng.choice(list("abcd"), 90), "a": rng.normal(size=90), "b": rng.normal(size=90)}
    )
    y = 2 * X.a + 3 * X.b
    X.loc[0, "a"] = np.nan
    model = library.LinearRegression().fit(X, y)
    assert dict(zip(model.feature_names_in_, model.coef_, strict=False)) == pytest.approx(
        {"town": 0, "a": 2, "b": 3}
    )


def test_dask_objects_give_the_model_in_memory():
    table = pd.DataFrame(
        {
            "cost": [Decimal(int(cents)) / 100 for cents in rng.integers(0, 999, 60)],
            "day": [date(2024, 1, 1) + timedelta(days) for days in range(60)],
            "flag": rng.choice(np.array([True, False, None]), 60),
            "y": [Decimal(int(cents)) / 100 for cents in rng.integers(0, 999, 60)],
        }
    )
    spread, expected = (
        library.LinearRegression().fit(rows[["cost", "day", "flag"]], rows.y)
        for rows in (dd.from_pandas(table, npartitions=2), table)
    )
    assert spread.model_.names == expected.model_.names
    assert spread.coef_ == pytest.approx(expected.coef_)
    whole = dd.from_pandas(table.assign(cost=list(map(Decimal, range(60)))), npartitions=2)
    with pytest.raises(ValueError, match=r"astype\(float\)"):
        library.LinearRegression().fit(whole[["cost"]], whole.y)


@pytest.mark.parametrize("form", ["arrow", "pandas"])
def test_rarer_cell_types(form):
    days = [date(2024, 1, 1) + timedelta(9 * k) for k in range(4)]
    costs = [Decimal("1.5"), None, Decimal("2.5"), Decimal("4")]
    table = pa.table(
        {"day": pa.array(days, pa.date64()), "a": costs, "b": pa.array(costs, pa.decimal256(40, 1))}
    )
    plain = pd.DataFrame({"day": days, "a": [1.5, None, 2.5, 4], "b": [1.5, None, 2.5, 4]})
    if form == "pandas":
        flags, months = [True, False, False, True], pd.period_range("2024-01", periods=4, freq="M")
        table = table.to_pandas(types_mapper=pd.ArrowDtype).assign(f=pd.arrays.SparseArray(flags), m=months)
        plain = plain.assign(f=flags, m=months.to_timestamp())
    ours, expected = (library.Ridge().fit(X, [1, 2, 3, 5]) for X in (table, plain))
    assert ours.model_.names == expected.model_.names
    assert ours.predict(table) == pytest.approx(expected.predict(plain))


def test_a_model_of_a_bare_array_skips_no_row(steepest, predict):
    library.save(library.LinearRegression().fit([[0, 1], [1, 0], [1, 1]], [1, 1, 2]), "model")
    assert predict("a,b\n1,1\n2,2\n999,3\n") == predict("1,1\n2,2\n999,3\n") == pytest.approx([2, 4, 1002])
    Path("new.csv").write_text("a,b\n1,1\n,\n3,3\n")
    assert "a number in every cell" in steepest("predict", "model", "new.csv").err


@pytest.mark.parametrize("last", ["All,{},{},{}", "Razem,{},{},{}", ",,,{2}", "Total,,,{2}"])
def test_a_row_that_adds_up_is_a_total_whatever_its_label(fit, predict, last):
    table = pd.DataFrame(
        {"shop": [f"shop {k}" for k in range(30)], "a": rng.integers(1, 50, 30), "b": range(30)}
    )
    table["y"] = 100 + 2 * table.a + table.b
    Path("shops.csv").write_text(table.to_csv(index=False) + last.format(*table[["a", "b", "y"]].sum()))
    assert slopes(fit("shops.csv")) == pytest.approx({"intercept": 100, "a": 2, "b": 1})
    assert predict("shops.csv")[: None if last[0] != "," else 30] == pytest.approx(table.y.tolist())


@pytest.mark.parametrize("minutes", [range(60, 240, 3), range(60, 120, 3)], ids=str)
def test_durations_that_look_like_times_of_day_keep_their_minutes(fit, predict, minutes):
    fit({"x": [f"{each // 60}:{each % 60:02}:00" for each in minutes], "y": minutes})
    assert predict("x\n1:05:00\n1:55:00\n") == pytest.approx([65, 115])


def test_durations_are_not_taken_for_numbers_of_another_unit(fit):
    fit({"x": [10, 20, 40], "y": [1, 2, 4]})
    with pytest.raises(ValueError, match="here it has durations"):
        library.load("model").predict(pd.DataFrame({"x": [timedelta(minutes=30)]}))


def test_text_that_never_varies_is_not_kept():
    model = library.LinearRegression().fit(X := pd.DataFrame({"client": "secret", "a": [1, 2, 4]}), [2, 4, 8])
    assert b"secret" not in pickle.dumps(model)
    assert model.predict(X) == pytest.approx([2, 4, 8])


def test_new_rows_that_leave_the_conventions_of_training(steepest, fit, predict):
    Path("rows.csv").write_text("x;day;y\n0,5;2024-01-01;1\n1,5;2024-01-05;3\n2,25;2024-01-02;4,5\n")
    fit("rows.csv")
    assert predict("x,day\n1.125,2024-01-01\n") == pytest.approx([2.25])
    for cells, advice in ("1;24-04-03", "--dates ymd"), ("-999;2024-01-01\n2;2024-01-01", "--missing=-999"):
        Path("new.csv").write_text(f"x;day\n{cells}\n")
        assert advice in steepest("predict", "model", "new.csv").err
