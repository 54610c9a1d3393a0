import json

import pytest

from steepest.cli import main


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    return stop.value.code or 0, capsys.readouterr().out


def test_subject_to_gives_each_row_its_multiplier(capsys):
    code, out = run(
        capsys, "maximize", "x*y", "--subject-to", "x + 2*y <= 8", "--subject-to", "x >= 1", "--json"
    )
    found = json.loads(out)
    assert code == 0 and found["x"] == pytest.approx({"x": 4, "y": 2})
    assert [row["multiplier"] for row in found["constraints"]] == pytest.approx([2, 0])


def test_a_conflict_exits_with_one(capsys):
    code, out = run(capsys, "minimize", "x", "--subject-to", "x >= 3", "--subject-to", "x <= 1")
    assert code == 1 and "No point meets x >= 3 and x <= 1 together" in out
