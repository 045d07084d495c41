import pytest

from support.compiler import scenarios
from support.memcheck import marking_bulk

WIDTHS = "every_code_point"


@pytest.mark.parametrize("scenario", marking_bulk([WIDTHS], WIDTHS))
def test_widths_are_those_of_libpq_19(program19, scenario):
    program19("queries/encoding").compare(scenario)


@pytest.mark.parametrize("scenario", scenarios("queries/encoding", but=[WIDTHS]))
def test_encoding(program, scenario):
    program("queries/encoding").compare(scenario)
