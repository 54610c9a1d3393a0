"""One table, saved in many ways."""

import csv
import gzip
import io
import sys
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steepest.tables import limits
from steepest.tables.read import read_table

HEADER = "town,area,rooms,price\n"
ROWS = "Ayr,50.5,2,100\nEly,61.25,3,150\nAyr,70.5,3,170\nEly,90.75,5,260\n"
CLEAN = HEADER + ROWS
TABLE = {
    "town": ["Ayr", "Ely", "Ayr", "Ely"],
    "area": [50.5, 61.25, 70.5, 90.75],
    "rooms": [2, 3, 3, 5],
    "price": [100, 150, 170, 260],
}
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "space before quotes": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "title": "House prices\n\n" + CLEAN,
    "padded title": "House prices,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,4\n\n" + CLEAN,
    "padded export details": "Exported,2024-01-31,,\nRows,4,,\n" + CLEAN,
    "comments": "# a, b, c, d\n" + CLEAN + "# end\n",
    "group names": "Place,House,,\n" + CLEAN,
    "units": HEADER + ",m²,-,EUR\n" + ROWS,
    "no units": HEADER + ",-,-,-\n" + ROWS,
    "delimiter hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("150\n", "150\n\n  \n,,,\n") + ",,,\n,,,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "trailing delimiter in the header": HEADER.replace("\n", ",\n") + ROWS,
    "trailing delimiter in the rows": HEADER + ROWS.replace("\n", ",\n"),
    "second header": CLEAN.replace("150\n", "150\n\nThe south\n" + HEADER),
    "total": CLEAN + "Total,273,13,680\n",
    "total with no label": CLEAN + ",273,13,680\n",
    "total and average": CLEAN + "\nGrand Total,273,13,680\nAverage,68.25,3.25,170\n",
    "mean and other statistics": CLEAN + "Mean,68.25,3.25,170\nSD,17.1,1.3,67\nMax,90.75,5,260\n",
    "footnote": CLEAN + "\nSource: the land registry\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    assert read(FORMS[form]) == TABLE


def test_what_is_skipped_is_noted(read):
    notes = []
    read("House prices\n" + CLEAN + "\nTotal,273,13,680\n", notes=notes)
    assert len(notes) == 3
    assert all(word in note for word, note in zip(["House prices", "line 7", "line 8"], notes, strict=True))


@pytest.mark.parametrize("last", ["Total,20.5,1,45", "Ayr,273,13,680", "Average,20.5,1,45", ",20.5,1,45"])
def test_a_last_row_that_is_no_total_is_kept(read, last):
    assert len(read(CLEAN + last)["town"]) == 5


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (ROWS, ["column_1", "column_2", "column_3", "column_4"], 4),
        (",,,7\n" + ROWS, ["column_1", "column_2", "column_3", "column_4"], 5),
        ("1\n2\n3\n", ["column_1"], 3),
        ("x\n1\n", ["x"], 1),
        ("spam,win\nham,hello\nspam,prize\n", ["column_1", "column_2"], 3),
        ("kind,text\nham,hello\nspam,prize\n", ["kind", "text"], 2),
        ("country,2019,2020\nChad,5.5,6.5\nPeru,1.5,2.5\n", ["country", "2019", "2020"], 2),
        ("0,1,2,y\n5,6,7,1\n8,9,9,0\n", ["0", "1", "2", "y"], 2),
        ("0,1,2,3\n5,6,7,1\n8,9,9,0\n", ["0", "1", "2", "3"], 2),
        (",a\n0,5\n1,7\n", ["column_1", "a"], 2),
        ("a,a,^b$,*\n1,2,3,4\n5,6,7,8\n", ["a", "a_2", "^b$ ", "* "], 2),
        ('面积,цена,"two\nlines"\n1,2,3\n', ["面积", "цена", "two lines"], 1),
        ("Name,Ann\nPlace,Ely\n\nx,y\n1,2\n3,4\n5,7\n8,9\n", ["x", "y"], 4),
        ("a,b\nNA,NA\n1,2\n3,4\n", ["a", "b"], 3),
        ("a,b,c\nNA,,x\n1,2,y\n3,4,y\n", ["a", "b", "c"], 3),
    ],
)
def test_finding_the_header(read, text, names, rows):
    table = read(text)
    assert (list(table), len(table[names[0]])) == (names, rows)


def test_a_first_row_of_markers_is_data(read):
    assert read("x,y\nlost,lost\n1,2\n3,4\n", missing="lost")["x"] == [None, 1, 3]


@pytest.mark.parametrize("label", ["Subtotal", "Ely Total"])
def test_subtotals_are_refused_until_they_are_said_to_be_data(read, label):
    text = HEADER + (ROWS * 3 + f"{label},819,39,2040\n") * 2 + "Total,1638,78,4080\n"
    with pytest.raises(ValueError, match=f"--keep '{label}'"):
        read(text)
    towns = read(text, keep=[label])["town"]
    assert label in towns and "Total" not in towns


def test_options_settle_the_header(read):
    assert read("5,3\n1,2\n", header=True) == {"5": [1], "3": [2]}
    assert read("a,b\nc,d\n", header=False) == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert read("p,q\nx,y\n1,2\n", skip=1) == {"x": [1], "y": [2]}
    assert read("x  y\n 1   2.5 \n", delimiter="space") == {"x": [1], "y": [2.5]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "Ely,1.5,2\n" + ROWS, "line 6: 3 cells where the header has 4"),
        (CLEAN + "Ely,1,5,2,7\n", "line 6: 5 cells where the header has 4"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2: 4 cells where the header has 2"),
        (CLEAN + "Ely,1.5", "line 6: 2 cells"),
        (CLEAN + "Ely\n" + ROWS, "line 6: 1 cell"),
        (CLEAN + '"Ely,1.5,2,7\n' + ROWS, "line 6: a quote"),
        (CLEAN + '"Ely,1.5,2,7\n"Ayr",1.5,2,7\n', "line 6: a quote"),
        (CLEAN + '"A\nB",1.5,2,7\nEly,x,2,7\n', "line 8, column 'area': 'x'"),
        (CLEAN.encode() + b"N\xeemes,1.5,2,7\n", "line 6: this is not UTF-8 text.*--encoding"),
        (CLEAN.encode("utf-16-le"), "not UTF-8 text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut-off gzip"),
        (b"PAR1\x15 and no more", "cannot be read as Parquet"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        ("", "is empty"),
        (HEADER, "has no rows"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read(text)


def test_a_stray_quote_is_text(read):
    assert read('size,n\n5" nail,1\npin,2\n7" nail,3\n')["size"] == ['5" nail', "pin", '7" nail']


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_other_encodings(read, encoding):
    assert read("城市,价\r\n北京,1\r\n".encode(encoding), encoding=encoding) == {"城市": ["北京"], "价": [1]}


def test_names_match_despite_case_and_spaces(read):
    assert list(read(CLEAN, columns=[" AREA", "Price"])) == ["area", "price"]
    assert list(read('a,b,"c, d"\n1,2,3\n', drop=["a,b"])) == ["c, d"]
    assert list(read('a,b,"c, d"\n1,2,3\n', drop=["c, d"])) == ["a", "b"]
    assert list(read(ROWS, columns=["4"])) == ["column_4"]
    with pytest.raises(ValueError, match=r"no column 'prise'.*Did you mean 'price'"):
        read(CLEAN, drop=["prise"])


def test_a_dropped_column_causes_no_error(read):
    assert "area" not in read(CLEAN + "Ely,12..5,2,7\nEly,inf,2,7\n", drop="area")


def test_a_pattern_reads_files_in_order_and_matches_their_columns(write, tmp_path):
    write("y;X\n4;2,5\n", "b.csv")
    write("x,y\n1,3\nTotal,3\n", "a.csv")
    write("5,6\n", "c.csv")
    assert read_table(tmp_path / "*.csv").rows() == [(1, 3), (2.5, 4), (5, 6)]
    write("x,z\n1,3\n", "d.csv")
    with pytest.raises(ValueError, match=r"d\.csv lacks columns .*'y'"):
        read_table(tmp_path / "*.csv")
    with pytest.raises(FileNotFoundError):
        read_table(tmp_path / "*.tsv")
    assert len(read_table(write(CLEAN, "copy [1].csv"))) == 4


@pytest.mark.parametrize("form", ["clean", "gzip", "old Mac line ends"])
def test_standard_input(monkeypatch, form):
    content = FORMS[form] if form == "gzip" else FORMS[form].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read_table("-").to_dict(as_series=False) == TABLE
    assert not sys.stdin.closed


def test_parquet_keeps_its_types_and_has_its_text_read(tmp_path):
    frame = pl.DataFrame(
        {
            "x": pl.Series([1.5, float("nan")], dtype=pl.Float32),
            "text": ["1,200.5", "?"],
            "day": ["2024-01-31", "2024-02-01"],
            "grade": pl.Series(["1", "2"], dtype=pl.Categorical),
            "code": [3.0, None],
            "flag": [True, None],
        }
    )
    frame.write_parquet(tmp_path / "data")
    assert read_table(tmp_path / "data", categorical="code").rows() == [
        (1.5, 1200.5, date(2024, 1, 31), "1", "3", True),
        (None, None, date(2024, 2, 1), "2", None, None),
    ]


def test_a_workbook_keeps_every_digit_and_names_its_rows(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        for name, last in [("Good", 2), ("Bad", "two")]:
            sheet = book.add_worksheet(name)
            sheet.write_row(2, 1, ["x", "when", "at", "code"])
            sheet.write_row(3, 1, [1.234567890123e-12, datetime(2024, 1, 2, 7), time(7, 30), "007"])
            sheet.write_row(4, 1, [last, datetime(2024, 1, 3), time(9), "NA"])
    assert read_table(path, sheet="good", categorical="code", keep="NA").rows() == [
        (1.234567890123e-12, datetime(2024, 1, 2, 7), time(7, 30), "007"),
        (2, datetime(2024, 1, 3), time(9), "NA"),
    ]
    with pytest.raises(ValueError, match="row 5, column 'x': 'two'"):
        read_table(path, sheet="Bad")


def test_two_tables_in_a_workbook_need_a_choice(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for _ in range(2):
            pl.DataFrame({"x": range(20), "y": range(20)}).write_excel(book)
    with pytest.raises(ValueError, match="--sheet"):
        read_table(tmp_path / "book.xlsx")
    assert len(read_table(tmp_path / "book.xlsx", sheet=2)) == 20


def test_too_many_columns_are_refused(read):
    with pytest.raises(ValueError, match="the limit is 50,000"):
        read("1," * limits.MAX_COLUMNS + "1\n")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,;"\n\té', max_size=6), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_text_that_a_csv_writer_quotes_comes_back(read, texts, delimiter):
    file, cells = io.StringIO(), [f"<{text}>" for text in texts]
    csv.writer(file, delimiter=delimiter).writerows([("n", "text", "m"), *((1, cell, 2) for cell in cells)])
    assert read(file.getvalue(), keep=cells)["text"] == cells


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
def test_a_byte_order_mark_names_the_encoding(read, encoding):
    content = f"\ufeff{CLEAN}".encode(encoding)
    assert read(content) == read(content, encoding="cp1252") == TABLE


def test_a_header_may_start_as_parquet_does(read):
    assert read("PAR1,PAR2\n1,2\n") == {"PAR1": [1], "PAR2": [2]}


@pytest.mark.parametrize("rest", ["", "\n", "\n\nSource: us\n"])
def test_a_very_long_cell(read, rest):
    cell = "word, " * 40_000 + "end"
    assert read(f'x,text\n1,"{cell}"\n2,short{rest}') == {"x": [1, 2], "text": [cell, "short"]}


def test_merged_labels_and_durations_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["town", "wait", "short"])
        sheet.merge_range(2, 1, 3, 1, "Ayr")
        sheet.write(4, 1, "Ely")
        for column, days in (2, [1.5, 0.25, 70]), (3, [0.5, 0.25, 0.125]):
            sheet.write_column(2, column, days, book.add_format({"num_format": "[h]:mm"}))
    assert read_table(tmp_path / "book.xlsx").rows() == [
        ("Ayr", timedelta(1.5), timedelta(0.5)),
        ("Ayr", timedelta(0.25), timedelta(0.25)),
        ("Ely", timedelta(70), timedelta(0.125)),
    ]


def test_a_row_that_is_laid_out_as_a_total_but_is_none_is_asked_about(read):
    text = "town,kind,x,y\n" + "Ayr,a,1,2\nEly,b,3,4\n" * 2 + "Total,,5,7\n"
    with pytest.raises(ValueError, match=r"laid out as a total.*--keep 'Total'"):
        read(text)
    assert read(text, keep="Total")["x"][-1] == 5


def test_totals_further_up_are_refused_if_they_add_up(read):
    with pytest.raises(ValueError, match="--keep 'Total'"):
        read("sex,n\nTotal,7\nmale,3\nfemale,4\nTotal,9\nmale,4\nfemale,5\n")
    assert len(read("brand,n\nTotal,2\nShell,3\nEsso,4\nTotal,3\nShell,4\nTotal,5\n")["n"]) == 6


def test_statistics_with_no_total_above_them_are_asked_about(read):
    with pytest.raises(ValueError, match="--keep 'Median'"):
        read(CLEAN + "Median,66,3,160\n")
    assert read(CLEAN + "Max,66,3,160\n")["town"][-1] == "Max"
