import pytest

from support.compiler import scenarios
from support.memcheck import marking_bulk


@pytest.mark.parametrize(
    "scenario", marking_bulk(scenarios("queries/encoding"), "every_code_point")
)
def test_encoding(program, scenario):
    program("queries/encoding").compare(scenario)
