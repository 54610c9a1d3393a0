import re
from string import Formatter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steepest import Status
from steepest.report.drawing import spaced
from steepest.report.labels import distinct, label, width
from steepest.report.words import FILES, LANGUAGES, TABLE, number


def fields(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name} - set(TABLE["terms"])


def test_every_string_is_in_every_language_with_the_same_blanks():
    for key, texts in TABLE["strings"].items():
        assert set(texts) == set(LANGUAGES), key
        assert fields(texts["zh"]) == fields(texts["en"]), key


def test_no_two_files_define_one_string():
    assert sum(len(file["strings"]) for file in FILES) == len(TABLE["strings"])


@pytest.mark.parametrize("status", Status)
def test_every_status_has_a_verdict(status):
    keys = {f"{part}_{status.name.lower()}" for part in ("verdict", "finding", "advice", "status")}
    assert keys <= set(TABLE["strings"])


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300))
def test_a_number_reads_back_to_its_digits(value):
    assert float(number(value).replace("−", "-")) == pytest.approx(value, rel=5e-4, abs=0)


@given(st.text("<>&%$b{};#", max_size=20))
def test_a_label_holds_no_markup(text):
    assert not re.search(r"[<>%$]|&(?!lt;|gt;|amp;|#3[67];)", label(text))


@given(st.lists(st.text("aW 年", max_size=4), unique=True), st.text("a年_", max_size=40), st.integers(10, 60))
def test_shortened_names_fit_and_stay_distinct(middles, ends, room):
    short = distinct([ends + middle + ends for middle in middles], room)
    assert len(set(short)) == len(middles) and all(width(name) <= room + 1e-9 for name in short)


@given(st.integers(1, 10**6), st.integers(3, 100))
def test_thinned_steps_keep_both_ends(count, most):
    steps = spaced(count, most)
    assert (steps[0], steps[-1]) == (0, count - 1) and len(steps) <= most
