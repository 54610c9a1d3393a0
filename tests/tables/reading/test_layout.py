"""A new file is read as the training file was."""

from datetime import date

import polars as pl
import pytest

from steepest.tables.encode import Encoder
from steepest.tables.read import layout_of

TRAINING = "code;region;cost;day;y\n007;EU;1.234,5;31/01/2024;1\n12;NA;2,5;01/02/2024;0\n"
ROW = {"code": ["007"], "region": ["NA"], "cost": [1234], "day": [date(2024, 2, 1)]}


@pytest.mark.parametrize(
    "new",
    [
        "code;region;cost;day\n007;NA;1.234;01/02/2024\n",
        "DAY ;Cost;note;region;code;y\n01/02/2024;1.234;x;na;007;junk\n",
        "code,region,cost,day\n007,NA,1234.0,2024-02-01\n",
        "New rows\n\ncode;region;cost;day\n007;NA;1.234;01/02/2024\n\n",
        "007;NA;1.234;01/02/2024\n",
        "007;NA;1.234;01/02/2024;1",
    ],
)
def test_one_row_takes_the_conventions_of_training(read_like, new):
    assert read_like(TRAINING, new, categorical="code") == ROW


def test_options_of_training_carry_over(read_like):
    training, new = "é,y\n1,2\n-200,3\n".encode("cp1252"), "é\n-200\n-999\n".encode("cp1252")
    assert read_like(training, new, encoding="cp1252", missing="-200") == {"é": [None, -999]}


def test_a_row_with_every_cell_missing_is_still_a_row(read_like):
    training = "a,b,y\n1,u,2\n"
    assert read_like(training, "a,b\n,\n1,u\n\n,\n") == {"a": [None, 1, None], "b": [None, "u", None]}
    assert read_like(training, "a,b\n1,u\n,\n,\n") == {"a": [1], "b": ["u"]}
    assert read_like(training, "a\n1\n\n3\n", columns=["a"]) == {"a": [1, None, 3]}
    assert read_like(training, "a,b\n") == {"a": [], "b": []}


def test_rows_that_look_like_titles_or_totals_are_still_rows(read_like):
    training = "t,a,b,y\nu,1,2,3\nv,4,5,6\n"
    assert read_like(training, "t,a,b\nu,1,2\nv,,\n")["t"] == ["u", "v"]
    assert read_like(training, "t,a,b\nu,1,1\nu,1,1\nu,1,1\n,3,3\n")["a"] == [1, 1, 1, 3]


def test_text_stays_text_and_numbers_stay_numbers(read_like):
    training = "t,x,y\nu,1,2\nv,3,4\n"
    assert read_like(training, "t,x\n5,6\n") == {"t": ["5"], "x": [6]}
    with pytest.raises(ValueError, match="line 2, column 'x': 'six' is not a number"):
        read_like(training, "t,x\nu,six\n")
    with pytest.raises(ValueError, match="'6%' is not a number"):
        read_like(training, "t,x\nu,6%\n")


@pytest.mark.parametrize("new", ["t,z\nu,1\n", "t,z\nu,v\n", "t\nu\n"])
def test_a_missing_column_is_named(read_like, new):
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'x'"):
        read_like("t,x,y\nu,1,2\nv,3,4\n", new)


def test_a_model_fitted_to_a_frame_reads_files_too(read):
    encoder = Encoder.learn(pl.DataFrame({"code": [1, 2], "flag": [True, False]}), categorical="code")
    assert read("flag,code\nTRUE,2.0\n", layout=layout_of(encoder)) == {"flag": [True], "code": ["2"]}


def test_a_verbatim_column_stays_as_it_is_written(read):
    cells = ["007", "1e5", "NA", "-999", "East "]
    text = "id,x\n" + "".join(f"{cell},1\n" for cell in cells)
    assert read(text, columns="x", verbatim=["id", "x"]) == {"id": cells, "x": [1] * 5}
