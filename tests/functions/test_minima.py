import numpy as np
import pytest
from pytest import approx

from steepest import find_maxima, find_minima


def test_each_of_himmelblaus_minima_is_found_once():
    found = find_minima("(x^2 + y - 11)^2 + (x + y^2 - 7)^2", (-5, 5), starts=30)
    known = [[-3.779310, -3.283186], [-2.805118, 3.131312], [3, 2], [3.584428, -1.848126]]
    assert np.array(sorted(result.w.tolist() for result in found)) == approx(np.array(known), abs=1e-5)
    assert sum(len(result.starts) for result in found) == 30


def test_maxima_come_best_first_and_include_a_bound():
    found = find_maxima(lambda x: np.sin(x) + x / 10, (0, 13))
    crest = np.arccos(-0.1)
    assert [result.x for result in found] == approx([crest + 2 * np.pi, 13, crest])


def test_a_ring_of_minima_is_one():
    assert len(find_minima("(x^2 + y^2 - 1)^2", (-2, 2), starts=3)) == 1


def test_a_seed_fixes_the_starts():
    first, again, other = (find_minima("x^2", (-1, 1), starts=3, seed=seed)[0].starts for seed in (1, 1, 2))
    assert first == again != other


def test_an_open_box_is_refused():
    with pytest.raises(ValueError, match="bound for y"):
        find_minima("x^2 + y^2", {"x": (0, 1)})


def test_no_optimum_is_a_warning():
    with pytest.warns(UserWarning, match="no optimum"):
        assert find_minima(lambda x: np.nan, (0, 1), starts=3) == []
