import numpy as np
import polars as pl
import pytest

from steepest.tables.chunks import open_table
from steepest.tables.roles import SAMPLE_ROWS, find_roles


@pytest.fixture
def roles(tmp_path):
    def roles(**columns):
        pl.DataFrame(columns).write_parquet(tmp_path / "data")
        with open_table(tmp_path / "data") as table:
            return find_roles(table, list(columns))

    return roles


def test_ids_row_numbers_and_constants_are_left_out(roles):
    rng = np.random.default_rng(0)
    found = roles(
        No=np.arange(100) + 1,
        customerID=rng.permutation(1000)[:100],
        order_id=np.arange(100) // 3,
        name=[f"person {k}" for k in range(100)],
        year=[2012] * 100,
        blank=[None] * 100,
    )
    assert found.left_out == {
        "No": "a row number",
        "customerID": "an id",
        "order_id": "an id",
        "name": "an id",
        "year": "a constant",
        "blank": "empty",
    }


def test_real_columns_are_kept(roles):
    rng = np.random.default_rng(0)
    found = roles(
        x=np.arange(100),
        day=np.arange(100) + 1,
        year=np.arange(1900, 2000),
        paid=rng.permutation(10_000)[:100],
        lipid_id=rng.random(100),
        flag=["yes", None] * 50,
        store_id=np.arange(100) % 4,
        grade=np.arange(100) % 5,
        sex=np.arange(100) % 2,
    )
    assert found == ({}, ["store_id", "grade"])


def test_a_column_that_changes_late_is_no_constant(roles):
    assert not roles(x=[0] * SAMPLE_ROWS + [1]).left_out


def test_the_codes_of_credit_default_are_pointed_out(data):
    with open_table(data / "tables" / "credit_default.parquet") as table:
        found = find_roles(table, list(table.schema))
    assert found.left_out == {"ID": "a row number"}
    assert found.codes == ["EDUCATION", "MARRIAGE", "PAY_0", *(f"PAY_{month}" for month in range(2, 7))]
