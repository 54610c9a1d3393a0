import warnings

import pytest

from steepest.report.guard import DrawingWarning


@pytest.fixture(autouse=True)
def every_section_is_drawn():
    """A report names a section that fails and carries on, which would hide a fault from these tests."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", DrawingWarning)
        yield
