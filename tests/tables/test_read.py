"""Public files, as their authors saved them."""

import json

import pandas as pd
import polars as pl
import pytest

from steepest.tables.read import read_table

# How pandas must be told to read each file, and the columns that are not numbers.
EUROPEAN = {"sep": ";", "decimal": ","}
FILES = {
    "synchronous_machine.csv": (EUROPEAN, 0),
    "winequality-red.csv": ({"sep": ";"}, 0),
    "AirQualityUCI.csv": (EUROPEAN | {"na_values": [-200], "usecols": range(15), "nrows": 9357}, 2),
    "SeoulBikeData.csv": ({"encoding": "cp1252"}, 4),
    "Algerian_forest_fires_dataset_UPDATE.csv": ({"skiprows": [0, 124, 125, 126]}, 1),
    "auto_imports.csv": ({"header": None, "na_values": "?"}, 10),
    "pulitzer-circulation-data.csv": (
        {"thousands": ",", "converters": {3: lambda cell: float(cell[:-1])}},
        1,
    ),
    "chipotle.tsv": ({"sep": "\t", "converters": {4: lambda cell: float(cell[1:])}}, 2),
}
OPTIONS = {"AirQualityUCI.csv": {"missing": "-200"}, "SeoulBikeData.csv": {"encoding": "cp1252"}}


@pytest.mark.parametrize("name", FILES)
def test_rows_types_and_values_match_a_careful_reading(data, tmp_path, name):
    path, (told, others) = tmp_path / name, FILES[name]
    path.write_bytes((data / "files" / name).read_bytes().replace(b",14.6 9,", b",14.6,9,"))
    table = read_table(path, **OPTIONS.get(name, {}))
    assert len(table) == json.loads((data / "files" / "index.json").read_text())[name]["rows"]
    numbers = table.select(pl.selectors.numeric())
    assert table.width - numbers.width == others
    expected = pd.read_csv(path, **told).select_dtypes("number").to_numpy(float)
    assert numbers.to_numpy() == pytest.approx(expected, rel=1e-14, nan_ok=True)


def test_the_workbook_matches_its_stored_numbers(data):
    path = data / "files" / "Concrete_Data.xlsx"
    assert read_table(path).rows() == pl.read_excel(path, infer_schema_length=None).rows()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("SeoulBikeData.csv", "--encoding"),
        ("AirQualityUCI.csv", "--missing=-200"),
        ("Algerian_forest_fires_dataset_UPDATE.csv", "line 171: 13 cells where the header has 14"),
    ],
)
def test_three_files_first_get_a_message(data, name, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(data / "files" / name)
