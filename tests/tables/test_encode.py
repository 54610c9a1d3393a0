import json
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steepest.tables import limits
from steepest.tables.encode import Encoder


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def make(request):
    return request.param


def encoded(frame, **options):
    encoder = Encoder.learn(frame, **options)
    return dict(zip(encoder.names, encoder.transform(frame).T.tolist(), strict=True))


def test_gaps_become_the_median_with_an_indicator_or_their_own_level(make):
    frame = make({"x": [1.0, None, 2.0, 9.0], "t": ["b", "a", None, "b"], "f": [True, True, None, False]})
    assert encoded(frame) == {
        "x": [1, 2, 2, 9],
        "x (missing)": [0, 1, 0, 0],
        "t=a": [0, 1, 0, 0],
        "t=(missing)": [0, 0, 1, 0],
        "f=true": [1, 1, 0, 0],
        "f=(missing)": [0, 0, 1, 0],
    }


def test_reference_and_all_levels(make):
    frame = make({"code": [10, 2, 2, 1]})
    assert list(encoded(frame, categorical=["code"])) == ["code=1", "code=10"]
    assert list(encoded(frame, categorical="code", reference={"code": 10})) == ["code=1", "code=2"]
    assert list(encoded(frame, categorical=["code"], all_levels=True)) == ["code=1", "code=2", "code=10"]
    with pytest.raises(ValueError, match="no level '7' in column 'code'"):
        Encoder.learn(frame, categorical=["code"], reference={"code": 7})


def test_codes_match_whether_stored_as_integers_or_floats(make):
    encoder = Encoder.learn(make({"code": [1, 1, 2]}), categorical=["code"])
    new = make({"code": [2.0, float("nan"), 3.0, 3.0]})
    assert encoder.transform(new, unseen := {}).ravel().tolist() == [1, 0, 0, 0]
    assert unseen == {"code": {"3": 2, "(missing)": 1}}


def test_columns_are_matched_by_name(make):
    encoder = Encoder.learn(make({"a": [1, 2, 6], "b": [3.0, 4.0, 5.0]}))
    assert encoder.transform(make({"z": ["q"], "b": [7.0], "a": [8]})).tolist() == [[8, 7]]
    assert encoder.transform(make({"b": [7.0], "a": [None]})).tolist() == [[2, 7]]
    with pytest.raises(ValueError, match="lacks: 'a'"):
        encoder.transform(make({"b": [7.0]}))
    with pytest.raises(ValueError, match="'a': 'one' is not a number"):
        encoder.transform(make({"a": ["one"], "b": [7.0]}))
    with pytest.raises(ValueError, match="'b' is infinite in row 0"):
        encoder.transform(make({"a": [1], "b": [np.inf]}))


def test_a_date_becomes_trend_month_weekday_and_hour(make):
    days = [datetime(2000, 1, 1), datetime(2005, 1, 1), datetime(2005, 1, 8), datetime(2004, 3, 1, 18), None]
    columns = encoded(make({"d": days}))
    assert columns.pop("d trend") == pytest.approx(np.array([0, 1827, 1834, 1521.75, 1674.375]) / 365.2425)
    assert columns.pop("d trend (missing)") == [0, 0, 0, 0, 1]
    assert columns == {name: [0, 0, 0, 1, 0] for name in ("d month=Mar", "d weekday=Mon", "d hour=18")}


@pytest.mark.parametrize(
    ("step", "rows", "parts"),
    [
        ("MS", 12, []),
        ("ME", 36, ["month"]),
        ("QS", 4, []),
        ("YS", 30, []),
        ("D", 7, []),
        ("D", 365, ["weekday"]),
        ("D", 730, ["month", "weekday"]),
        ("h", 24, []),
        ("h", 72, ["hour"]),
    ],
)
def test_a_cycle_is_used_only_where_the_rows_show_it_more_than_once(step, rows, parts):
    frame = pd.DataFrame({"d": pd.date_range("2021-01-01", periods=rows, freq=step)})
    assert list(Encoder.learn(frame).describe()[0].parts) == ["trend", *parts]


def test_each_column_keeps_its_place_and_added_ones_come_last(make):
    frame = make({"t": ["a", "a", "b", "c"], "x": [1.0, None, 2.0, 9.0], "z": [4, 5, 6, 7]})
    assert list(encoded(frame)) == ["t=b", "x", "z", "t=c", "x (missing)"]
    assert encoded(frame)["z"] == [4, 5, 6, 7]


def test_days_times_durations_and_decimals(make):
    frame = make(
        {
            "d": [date(2024, 5, 6), date(2024, 5, 13)],
            "t": [time(7, 30), time(9)],
            "wait": [timedelta(minutes=1), timedelta(seconds=1.5)],
            "cost": [Decimal("1.25"), Decimal("2.50")],
        }
    )
    columns = encoded(frame)
    assert np.diff(columns.pop("d trend")) == pytest.approx(7 / 365.2425)
    assert columns == {"t hour=9": [0, 1], "wait": [60, 1.5], "cost": [1.25, 2.5]}


def test_hours_are_those_of_the_local_clock():
    frame = pd.DataFrame(
        {
            "d": pd.to_datetime(["2024-01-01 08:00", "2024-01-01 09:00", "2024-01-08 08:00"]).tz_localize(
                "Asia/Tokyo"
            )
        }
    )
    for same in (frame, pl.from_pandas(frame), pa.table(frame)):
        assert Encoder.learn(same).names == ("d trend", "d hour=9")


def test_a_zone_from_dateutil_is_kept():
    moments = pd.date_range("2024-03-20", periods=480, freq="h", tz="Europe/Berlin")
    assert encoded(pd.DataFrame({"d": moments.tz_convert("dateutil/Europe/Berlin")})) == encoded(
        pd.DataFrame({"d": moments})
    )


def test_nullable_object_and_category_types():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3], "Int64"),
            "o": pd.Series([1, 2.5, 4], dtype=object),
            "b": pd.array([True, False, False], "boolean"),
            "c": pd.Categorical(["u", "v", "v"], categories=["w", "v", "u"]),
        }
    )
    expected = {
        "0": [1, 2, 3],
        "0 (missing)": [0, 1, 0],
        "o": [1, 2.5, 4],
        "b=true": [1, 0, 0],
        "c=u": [1, 0, 0],
    }
    assert encoded(frame) == expected
    frame = frame.astype({"o": float}).rename(columns=str)
    assert encoded(pl.from_pandas(frame)) == encoded(pa.table(frame)) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_frame_of_floats_is_not_copied(dtype):
    values = np.random.default_rng(0).random((50, 3)).astype(dtype)
    frame = pd.DataFrame(values, copy=False)
    assert np.shares_memory(Encoder.learn(frame).transform(frame), values)


def test_thousands_of_levels_stay_sparse(make):
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(3000), "shop": [f"s{k:04}" for k in rng.integers(0, 2000, 3000)]}
    matrix = Encoder.learn(make(columns), all_levels=True).transform(make(columns))
    assert matrix.format == "csr"
    assert np.array_equal(matrix.toarray(), pd.get_dummies(pd.DataFrame(columns)).to_numpy(float))


@given(
    st.lists(
        st.tuples(st.none() | st.integers(-5, 5), st.sampled_from("abc"), st.integers(0, 3)), max_size=12
    )
)
def test_weights_count_as_repeats(rows):
    frame = pl.DataFrame([(0, "a", 1), *rows], schema=["x", "t", "w"], orient="row")
    weights = frame["w"].to_numpy()
    repeated = frame.drop("w")[np.repeat(np.arange(len(frame)), weights)]
    weighted, plain = Encoder.learn(frame.drop("w"), weights=weights), Encoder.learn(repeated)
    assert weighted.names == plain.names
    assert np.array_equal(weighted.transform(frame), plain.transform(frame))


@pytest.mark.parametrize("heavy", [False, True])
def test_the_median_of_a_long_column_is_exact(heavy):
    rng = np.random.default_rng(1)
    x, weights = rng.lognormal(size=300_001), np.ones(300_001, int)
    x[::7] = np.nan
    weights[np.argsort(x)[:3]] = 60_000 if heavy else 1
    encoder = Encoder.learn(pl.DataFrame({"x": x}), weights=weights if heavy else None)
    assert encoder.describe()[0].median == np.nanmedian(np.repeat(x, weights))


def test_survives_json(make):
    encoder = Encoder.learn(
        make({"x": [0.1, None], "t": ["é", "b"], "d": [date(2020, 1, 1), date(2021, 2, 2)]})
    )
    assert Encoder.from_dict(json.loads(json.dumps(encoder.to_dict(), allow_nan=False))) == encoder
    assert [column.kind for column in encoder.describe()] == ["number", "category", "date"]


def test_numbers_stored_as_text_are_numbers_unless_they_are_whole(make):
    frame = make({"x": [f"{k}.5" for k in range(30)] + ["?"]})
    assert encoded(frame)["x"] == [k + 0.5 for k in range(30)] + [15]
    assert len(Encoder.learn(frame, categorical=["x"]).names) == 30
    assert list(encoded(make({"zip": ["10", "10", "20", "007"]}))) == ["zip=007", "zip=20"]
    assert encoded(make({"power": ["90", "?", "110"]}))["power"] == [90, 100, 110]
    assert list(encoded(make({"years": ["2", "2", "0.5", "some"]}))) == ["years=0.5", "years=some"]
    with pytest.raises(ValueError, match=r"'12\.\.5' is not a number.*categorical="):
        Encoder.learn(make({"x": [f"{k}.5" for k in range(30)] + ["12..5"]}))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_long_column_with_no_gap_fills_later_ones_with_its_mean_in_any_order(make, weighted):
    x = np.random.default_rng(1).lognormal(size=60_000)
    for column in x, np.sort(x):
        encoder = Encoder.learn(make({"x": column}), weights=column if weighted else None)
        assert encoder.describe()[0].median == pytest.approx(np.average(x, weights=x if weighted else None))


def test_limits_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="'id' has more than 100,000 levels"):
        Encoder.learn(pl.DataFrame({"id": np.arange(limits.MAX_LEVELS + 1)}), categorical=["id"])
    monkeypatch.setattr(limits, "MAX_COLUMNS", 1)
    with pytest.raises(ValueError, match="has 2 columns; the limit is 1"):
        Encoder.learn(pl.DataFrame({"a": [1], "b": [2]}))


def test_no_other_frame_library_is_imported():
    script = (
        "import sys, polars; from steepest.tables.encode import Encoder;"
        "frame = polars.DataFrame({'x': [1, None], 't': ['a', 'b']}); Encoder.learn(frame).transform(frame);"
        "assert not {'pandas', 'pyarrow', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
