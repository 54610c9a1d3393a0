"""A table means the same however it arrives, in training and in prediction."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import steepest
from steepest.cli import main

ZONES = [UTC, ZoneInfo("America/New_York"), ZoneInfo("Asia/Kolkata"), timezone(timedelta(hours=9))]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw(rng, rows, zone):
    """Columns of every kind, as Python's own values."""

    def some(values, gaps=0.0):
        return [None if rng.random() < gaps else values[at] for at in rng.integers(len(values), size=rows)]

    start = datetime(2021, 1, 1, tzinfo=UTC)
    return {
        "size": some([*(rng.integers(1000, 9000, 50) / 1000).tolist(), 2.5], 0.1),
        "rooms": some(range(-3, 9)),
        "price": some([Decimal(cents) / 100 for cents in range(101, 999, 7)], 0.1),
        "share": some([f"{k / 2}%" for k in range(10, 90)]),
        "town": some(["Ayr"] * 9 + ["Ely"] * 5 + ["ely ", "北京", "北京", "n/a"], 0.1),
        "room": some(["10", "20", "A1", "B2"]),
        "code": some([0.1, 0.2, 7.0, 7.0]),
        "garden": some([True, False], 0.1),
        "day": some([date(2020, 1, 13) + timedelta(days) for days in range(1000)], 0.05),
        "stamp": some([int(f"2023{month:02}{day:02}") for month in (1, 2) for day in range(1, 29)]),
        "moment": some(
            [(start + timedelta(hours=24 * 9 * k + 12 * (k % 2))).astimezone(zone) for k in range(80)]
        ),
        "opens": some([time(7, 30), time(9), time(18, 15)]),
        "wait": some([timedelta(minutes=minutes) for minutes in range(30, 3000, 45)]),
    }


def typed(columns):
    return pa.table(columns | {"code": pa.array(columns["code"], pa.float32())})


def as_csv(columns, european=False):
    def cell(value):
        if european and (isinstance(value, float | Decimal) or str(value).endswith("%")):
            return str(value).replace(".", ",")
        return value.strftime("%d.%m.%y") if european and type(value) is date else value

    frame = pd.DataFrame({name: list(map(cell, values)) for name, values in columns.items()}, dtype=object)
    frame.to_csv(
        "rows.csv", index=False, sep=";" if european else ",", encoding="utf-16" if european else None
    )
    return "rows.csv"


def as_workbook(columns):
    with xlsxwriter.Workbook("rows.xlsx") as book:
        sheet = book.add_worksheet()
        shown = {"day": "yyyy-mm-dd", "opens": "h:mm", "wait": "[h]:mm"}
        for place, (name, values) in enumerate(columns.items()):
            style = book.add_format({"num_format": shown.get(name, "General")})
            sheet.write_column(0, place, [name, *(map(str, values) if name == "moment" else values)], style)
    return "rows.xlsx"


def as_parquet(columns):
    pq.write_table(typed(columns), "rows.parquet")
    return "rows.parquet"


# A file with the options of the command that reads it, or a frame.
FORMS = {
    "csv": lambda columns: [as_csv(columns)],
    "european csv": lambda columns: [as_csv(columns, european=True)],
    "streamed csv": lambda columns: [as_csv(columns), "--memory", "300kB"],
    "workbook": lambda columns: [as_workbook(columns)],
    "parquet": lambda columns: [as_parquet(columns)],
    "streamed parquet": lambda columns: [as_parquet(columns), "--memory", "300kB"],
    "arrow": typed,
    "pandas": lambda columns: typed(columns).to_pandas(),
    "pandas of arrow types": lambda columns: typed(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas of objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas as read_csv leaves it": lambda columns: pd.read_csv(as_csv(columns)),
    "polars": lambda columns: pl.from_arrow(typed(columns)),
    "read_table": lambda columns: steepest.read_table(as_csv(columns, True), categorical="code,share"),
    "dask": lambda columns: dd.from_pandas(pd.DataFrame(columns), npartitions=2),
}


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    assert not stop.value.code


def fitted(form, columns):
    if isinstance(table := FORMS[form](columns), list):
        command(
            "fit", *table, "--target", "y", "--categorical", "code", "--holdout", "none", "--save", "model"
        )
    else:
        X = table.drop(columns="y") if isinstance(table, pd.DataFrame | dd.DataFrame) else table.drop("y")
        steepest.save(steepest.LinearRegression(categorical=["code"]).fit(X, columns["y"]), "model")
    return steepest.load("model")


def predicted(form, columns):
    if isinstance(table := FORMS[form](columns), list):
        command("predict", "model", *table, "--output", "out.csv")
        return pd.read_csv("out.csv")["prediction"].to_numpy()
    return np.asarray(steepest.load("model").predict(table))


@pytest.mark.filterwarnings("ignore:Column 'town'. took")
@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_any_form_in_any_order_gives_the_same_model_and_predictions(seed, form):
    rng = np.random.default_rng(seed)
    training = draw(rng, 300, ZONES[seed % len(ZONES)]) | {"y": rng.normal(size=300).round(4).tolist()}
    chosen = rng.choice(300, 12)
    new = {name: [values[at] for at in chosen] for name, values in training.items() if name != "y"}
    expected = fitted("arrow", training)
    predictions = predicted("arrow", new)

    by = training[rng.choice(["room", "rooms", "y", "moment"])]
    order = sorted(range(300), key=by.__getitem__)
    model = fitted(form, {name: [values[at] for at in order] for name, values in training.items()})
    assert tuple(name.replace(",", ".") for name in model.model_.names) == expected.model_.names
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    for other in rng.choice(list(FORMS), 4, replace=False):
        zone = ZONES[rng.integers(len(ZONES))]
        elsewhere = new | {"moment": [moment.astimezone(zone) for moment in new["moment"]]}
        assert_allclose(predicted(other, elsewhere), predictions, atol=1e-6, err_msg=other)
