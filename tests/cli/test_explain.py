import pytest

from steepest.cli import main


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["explain", *map(str, arguments)])
    return stop.value.code


def test_an_ascent_is_written_in_chinese(tmp_path, capsys):
    page = tmp_path / "run.html"
    assert status("-(x - 2)^2", "--maximize", "--window", "x=-3:4", "--language", "zh", "--output", page) == 0
    assert "找到了极大值" in page.read_text(encoding="utf-8")
    assert "maximum" in capsys.readouterr().out


def test_a_diverged_run_gets_its_page_and_a_failing_status(tmp_path):
    page = tmp_path / "run.html"
    assert status("x^2", "--start", "x=1", "--method", "gradient", "--learning-rate", 1.5, "-o", page) == 1
    assert "The run diverged." in page.read_text(encoding="utf-8")


def test_bad_input_leaves_an_earlier_page_alone(tmp_path, capsys):
    page = tmp_path / "run.html"
    page.write_text("earlier")
    assert status("x^2", "--language", "fr", "--output", page) == 2
    assert "Unknown language" in capsys.readouterr().err and page.read_text() == "earlier"
