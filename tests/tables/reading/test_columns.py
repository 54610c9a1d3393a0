"""What the cells of a column are taken to mean."""

import bz2
from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1 234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000]),
        (["12,34,567", "1,000"], [1234567, 1000]),
        (["$2.39 ", "-$1.50", "($3.00)", "4"], [2.39, -1.5, -3, 4]),
        (["2,50 €", "3 €"], [2.5, 3]),
        (["-24%", "+13 %", "0"], [-24, 13, 0]),
        (["900 sq ft", "1,200.5 sq ft\u200b"], [900, 1200.5]),
        (["12 kg", "7.5 kg"], [12, 7.5]),
        (["−1.5", "(2)", "3-", "１２", "٤٢"], [-1.5, -2, -3, 12, 42]),
        (["1e3", "1.5E-2", ".5", "5."], [1000, 0.015, 0.5, 5]),
        (["1", "NA", "n/a", "?", "", " ", "NULL", "nan", "#DIV/0!", "-"], [1, *[None] * 9]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1.250,-", "80,--", "-5,-", "3,50-"], [1250, 80, -5, -3.5]),
        (["Fr. 1'250.-", "Fr. 3.50"], [1250, 3.5]),
        ([" $ 1,200.00 ", " $ -   ", " $ (3.00)"], [1200, 0, -3]),
        (["Rp 3.185.171", "Rp 5.000"], [3185171, 5000]),
        (["३१", "๔๒"], [31, 42]),
    ],
)
def test_numbers_as_people_write_them(column, cells, values):
    assert column(cells) == values


@with_files
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6),
    st.sampled_from([("", "."), (",", "."), (" ", "."), ("", ","), (".", ","), ("\xa0", ",")]),
    st.sampled_from(["{}", "${}", "{} €", "{}%", " {} "]),
    st.sampled_from(",;\t"),
)
def test_any_amount_in_any_convention_comes_back(column, cents, marks, frame, delimiter):
    convention = str.maketrans(dict(zip(",.", marks, strict=True)))
    cells = [frame.format(f"{amount / 100:,.2f}".translate(convention)) for amount in cents]
    assert column(cells, delimiter) == [amount / 100 for amount in cents]


@pytest.mark.parametrize(("late", "delimiter"), [("2.5", ","), ("2,5", ";"), ("2.5", ";")])
def test_a_late_decimal_is_kept(column, late, delimiter):
    assert column([*range(50_000), late], delimiter)[-2:] == [49_999, 2.5]


@pytest.mark.parametrize("rows", [2, 30, 50_000])
@pytest.mark.parametrize("typo", ["12..5", "1O", "about 3", "1,5", "4%", "1 2", "--3"])
def test_a_typo_is_named_and_never_makes_a_category(column, rows, typo):
    with pytest.raises(ValueError, match=f"line {rows + 2}, column 'x': '{typo}' is not a number"):
        column([*(f"{k}.5" for k in range(rows)), typo])


@pytest.mark.parametrize(
    "form", ["<{}", "${}M", "about {}", "[{}]", "{}*", "{} out of 30", "{} ± 0.2", "np.float64({})"]
)
def test_decimals_in_an_unknown_form_are_refused(column, form):
    with pytest.raises(ValueError, match="is not a number"):
        column([form.format(k + 0.5) for k in range(20)])


def test_versions_and_addresses_are_text(column):
    for cells in [f"1.{k}.2" for k in range(20)], [f"192.168.100.{k}" for k in range(20)]:
        assert column(cells) == cells


def test_a_trailing_zero_beside_whole_numbers_leaves_the_point_in_doubt(column):
    with pytest.raises(ValueError, match="--decimal"):
        column(["980", "30.382", "62.950"])
    assert column(["980", "30.382", "62.950"], decimal=",") == [980, 30382, 62950]
    assert column(["980", "30.382", "62.95"]) == [980, 30.382, 62.95]


@pytest.mark.parametrize("rows", [5, 50_000])
def test_a_late_point_among_decimal_commas_marks_thousands(read, rows):
    text = "x;day\n" + "".join(f"{k},5;31.01.2024\n" for k in range(rows))
    assert read(f"{text}1.234;31.01.2024\n")["x"][-2:] == [rows - 0.5, 1234]


def test_rows_of_na_are_data(read):
    assert read("x,y\n1,2\n3,NA\n5,6\nNA,NA\n7,8\nNA,NA\nNA,NA\n")["x"] == [1, 3, 5, None, 7, None, None]


def test_names_that_look_like_patterns(read):
    assert list(read("*,^a$,c\n$1,x,3\n$4,y,6\n", columns=["*", "^a$"]).values()) == [[1, 4], ["x", "y"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'[{"x": 1}]', "JSON"),
        (b"<html><table>", "HTML"),
        (bz2.compress(b"x,y\n1,2\n"), "compressed"),
        (b"x y\n1 2\n", "--delimiter space"),
    ],
)
def test_other_formats_are_named(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, columns="y")


def test_dates_of_stata_and_sas(column):
    assert column(["31jan2024", "01FEB2024:18:30:00"]) == [
        datetime(2024, 1, 31),
        datetime(2024, 2, 1, 18, 30),
    ]


def test_a_new_file_with_no_rows(read_like):
    assert read_like("day,town,y\n2024-01-31,Ayr,1\n2024-02-01,Ely,2\n", "day,town\n") == {
        "day": [],
        "town": [],
    }


def test_a_very_wide_header_does_not_fill_the_head(read):
    names = [f"{'measurement ' * 30}{k}" for k in range(1000)]
    assert read(",".join(names) + "\n" + f"{'1.5,' * 999}2\n" * 3)[names[-1]] == [2, 2, 2]


def test_options_settle_a_word_among_numbers(column):
    cells = ["1", "2", "unknown", "2"]
    assert column(cells, missing="unknown") == column(cells, missing="X=unknown") == [1, 2, None, 2]
    assert column(cells, categorical="x") == cells
    with pytest.raises(ValueError, match="--missing='unknown'"):
        column([*["unknown"] * 90, *range(10)])


@pytest.mark.parametrize("cells", [["$5", "€6", "$7"], [f"{k} {'kg' if k % 2 else 'g'}" for k in range(20)]])
def test_mixed_units_are_refused(column, cells):
    with pytest.raises(ValueError, match="is not a number in"):
        column(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["18-25", "26-40", "18-25"],
        ["2WD", "4WD"],
        ["1.2.10", "1.3.11"],
        ["May", "June"],
        ["2010-11", "2011-12", "2012-13"],
        ["room 1: east", "room 2: west"],
        [f"E{k}.9" for k in range(20)],
        ["nan bread", "inf", "rice"],
        [*(str(k) for k in range(1000, 1030)), *(f"PC {k}" for k in range(12))],
    ],
)
def test_labels_with_digits_stay_text(column, cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    ("cells", "delimiter"), [(["950", "1.234"], ";"), (["950", "1.234"], "\t"), (["950", "1,234"], ",")]
)
def test_an_unclear_decimal_mark_is_asked_for(column, cells, delimiter):
    with pytest.raises(ValueError, match=r"line 3, column 'x'.*--decimal"):
        column(cells, delimiter)
    assert {column(cells, delimiter, decimal=mark)[1] for mark in ".,"} == {1.234, 1234}


def test_another_column_can_show_the_decimal_mark_or_the_date_order(read):
    assert read("a;b\n1.234;0,5\n")["a"] == read('a,b\n"1,234",0.5\n')["a"] == [1234]
    assert read("a,b\n01/02/2024,01/13/2024\n")["a"] == [date(2024, 1, 2)]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31-Jan-24",
        "January 31st, 2024",
        "2024年1月31日",
    ],
)
def test_dates_as_people_write_them(column, cell):
    assert column([cell, "NA"]) == [date(2024, 1, 31), None]


@pytest.mark.parametrize(
    "cell", ["2024-01-31T18:05:00", "2024-01-31 18:05:00.000", "1/31/2024 6:05 PM", "31.01.2024 18:05"]
)
def test_dates_with_times(column, cell):
    assert column([cell]) == [datetime(2024, 1, 31, 18, 5)]


def test_months_and_times_of_day(column):
    assert column(["2024-01", "Feb 2024"]) == [date(2024, 1, 1), date(2024, 2, 1)]
    assert (
        column(["01/2024", "Feb-24"])
        == column(["2024M01", "2024M02"])
        == [date(2024, 1, 1), date(2024, 2, 1)]
    )
    assert column(["18.00.00", "7:30", "12:15 am"]) == [time(18), time(7, 30), time(0, 15)]


def test_an_unclear_date_order_is_asked_for(column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ValueError, match=r"line 3, column 'x': '01/02/2024'.*--dates"):
        column(cells)
    assert [column(cells, dates=order)[1].month for order in ("dmy", "mdy")] == [2, 1]
    assert column(["24/01/02"], dates="ymd") == [date(2024, 1, 2)]


def test_the_last_row_can_show_the_date_order(column):
    cells = [f"01/02/2024 {k // 3600}:{k // 60 % 60:02}:{k % 60:02}" for k in range(6000)]
    assert column([*cells, "01/13/2024 0:00:00"])[0] == datetime(2024, 1, 2)


def test_an_impossible_date_is_named(column):
    with pytest.raises(ValueError, match="line 4, column 'x': '2024-02-30' is not a date"):
        column(["2024-02-27", "2024-02-28", "2024-02-30"])
    with pytest.raises(ValueError, match="--missing='9999-12-31'"):
        column(["2024-02-27", "2024-02-28", "2024-02-29", "9999-12-31", "9999-12-31"])


@pytest.mark.parametrize(
    "cells", [["EU", "NA", "APAC"], ["None", "Attached"], ["AA", "Aa", "aa"], ["Nan", "Bo"]]
)
def test_real_levels_are_kept(column, cells):
    assert column(cells) == cells


def test_missing_text(column):
    assert column(["yes", "NA", "?", "", "n/a", "NO"]) == ["yes", None, None, None, None, "NO"]
    assert column(["Asia", "NA", "?"], keep=["NA", "?"]) == ["Asia", "NA", "?"]


def test_spellings_of_a_level_are_merged(column):
    assert column(["Café", "Café", " CAFÉ ", "Cafe\u0301", "café."]) == ["Café"] * 5
    assert column(["Polish", "Polish", "polish"], keep="polish") == ["Polish", "Polish", "polish"]
    assert column(["TRUE", "false", "True", ""]) == [True, False, True, None]
    assert column(["007", "7", "7.0"], categorical="x") == ["007", "7", "7"]


@pytest.mark.parametrize("marker", [-200, -999])
def test_a_likely_marker_is_asked_about(column, marker):
    cells = [*range(20), marker, f"{marker}.0", marker]
    with pytest.raises(ValueError, match=f"line 22, column 'x': {marker} is in 3 rows.*--missing={marker}"):
        column(cells)
    assert column(cells, missing=marker)[-4:] == [19, None, None, None]
    assert column(cells, keep=marker)[-1] == marker


def test_ordinary_negative_numbers_are_not_markers(column):
    for cells in ([*range(20), -1, -1, -1], [*range(-100, 100), -100, -100], [*range(20), -200]):
        assert column(cells) == cells


def test_infinity_is_refused(column):
    with pytest.raises(ValueError, match=r"line 4, column 'x'.*infinite"):
        column(["1.5", "2", "inf"])
    assert column(["1.5", "2", "inf"], missing="inf") == [1.5, 2, None]


def test_leading_zeros_are_noted(read):
    read("zip,y\n01234,1\n20011,2\n", notes=(notes := []))
    assert "leading zeros" in notes[0]


def test_a_spreadsheets_day_numbers_are_dates_under_such_a_name(read):
    table = read("saleDate,date,updates,lap time\n45322,45322.75,45322,45322\n45323,45323,45323,45323\n")
    assert [cells[0] for cells in table.values()] == [
        date(2024, 1, 31),
        datetime(2024, 1, 31, 18),
        45322,
        45322,
    ]


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["25/11/63", "13/01/55", "14/02/99"], [1963, 1955, 1999]),
        (["25/11/24", "13/01/39", "14/02/54"], [2024, 2039, 2054]),
        (["25/11/98", "13/01/03"], [1998, 2003]),
        ([f"25/11/{year % 100:02}" for year in range(1920, 2006)], list(range(1920, 2006))),
    ],
)
def test_two_digit_years_lie_together(column, cells, years):
    assert [day.year for day in column(cells)] == years


def test_a_year_that_may_come_first_is_asked_about(column):
    cells = [f"24/01/{day:02}" for day in range(1, 32)]
    with pytest.raises(ValueError, match="--dates dmy or --dates ymd"):
        column(cells)
    assert column(cells, dates="ymd")[-1] == date(2024, 1, 31)


def test_dates_in_digits_and_quarters(column):
    assert column([20231201, "NA", 20240229]) == [date(2023, 12, 1), None, date(2024, 2, 29)]
    assert column([20231201183000]) == [datetime(2023, 12, 1, 18, 30)]
    assert column([*range(202301, 202313), 202401])[-1] == date(2024, 1, 1)
    for numbers in [20231231, 20231232], [200001, 200002], [19_000_000, 20_000_000]:
        assert column(numbers) == numbers
    for form in "{} Q{}", "{}Q{}", "{}-q{}", "Q{1} {0}":
        assert column([form.format(1981 + k // 4, k % 4 + 1) for k in range(40)])[5] == date(1982, 4, 1)


def test_an_offset_is_kept_as_a_time_zone(column):
    for cell in "2024-01-31T18:05:00+09:00", "2024-01-31T18:05:00+05:30", "2024-01-31T18:05:00-03:00":
        assert column([cell])[0].isoformat() == cell


def test_durations(column):
    assert column(["26:30", "0:15", "-1:00"]) == [timedelta(hours=hours) for hours in (26.5, 0.25, -1)]
    assert column(["1 days 02:30:00", "-1 days +23:00:00"]) == [timedelta(hours=26.5), timedelta(hours=-1)]
    assert column(["23:00", "24:00"]) == [time(23), time(0)]


@pytest.mark.parametrize("suffixes", [["", "A"], ["A", "B"], ["", "", "", "A", "B", "C"]], ids=str)
def test_room_numbers_are_labels(column, suffixes):
    cells = [f"{100 + k}{suffixes[k % len(suffixes)]}" for k in range(60)]
    assert column(cells) == cells


def test_newer_spreadsheet_errors_are_gaps(column):
    assert column([1.5, "#SPILL!", "#CALC!"]) == [1.5, None, None]


@pytest.mark.parametrize("codes", [[999], [999, 998], [9999, 9999], [999.9]], ids=str)
def test_nines_far_above_the_rest_are_asked_about(column, codes):
    with pytest.raises(ValueError, match=f"--missing={codes[0]}"):
        column([*range(20, 81), *codes])


def test_nines_at_the_end_of_a_long_tail_are_values(column):
    for cells in [*range(0, 42_000, 1000), 99_999, 99_999], [*range(100)], [0, 99, 0]:
        assert column(cells) == cells


def test_the_kind_of_a_long_column_does_not_hang_on_its_order(column):
    cells = [*map(str, range(10_000, 17_000)), *(f"PC {k}" for k in range(7000))]
    assert column(cells) == column(cells[::-1])[::-1] == cells


def test_minutes_beside_hours_are_refused(column):
    with pytest.raises(ValueError, match="'59:30' may be hours or minutes"):
        column(["59:30", "1:02:03", "1:12:03"])


@pytest.mark.parametrize("form", ["%m.%Y", "%Y.%m", "%Y%m", "%Y-%b", "%b '%y"])
def test_months_in_other_forms(column, form):
    months = [date(2021 + month // 12, month % 12 + 1, 1) for month in range(6, 18)]
    assert column([month.strftime(form) for month in months]) == months


def test_an_amount_with_a_padded_point_is_asked_about(read):
    with pytest.raises(ValueError, match="--decimal"):
        read("x,y\nR$ 1.200,0.5\nR$ 980,1.5\n")
