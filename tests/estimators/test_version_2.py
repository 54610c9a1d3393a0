"""Files in version 2 of the format, which every release must still load. They are never written again."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest.cli import main
from steepest.estimators.files import KINDS

FIXTURES = Path(__file__).parent / "version_2"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert not stop.value.code


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_is_shown_and_predicts_as_it_did(name, tmp_path):
    path, then = FIXTURES / f"{name}.npz", EXPECTED[name]
    command("show", path)
    command("predict", path, FIXTURES / "rows.csv", "--output", tmp_path / "out.csv")
    # Another processor may round differently, and a network works in float32.
    closeness = 1e-5 if "network" in name or "mlp" in name else 1e-10
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv"), pd.DataFrame(then["output"]), rtol=closeness, atol=0
    )
    if "class" in then:
        model = steepest.load(path)
        assert type(model).__name__ == then["class"]
    if "errors" in then:
        assert_allclose([term.error for term in model.summary().terms], then["errors"], rtol=1e-10)


def test_every_kind_has_a_file():
    assert {each["class"] for each in EXPECTED.values() if "class" in each} == set(KINDS)
