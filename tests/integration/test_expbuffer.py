import pytest

from support.compiler import scenarios
from support.memcheck import marking_bulk


@pytest.mark.parametrize(
    "scenario", marking_bulk(scenarios("integration/expbuffer"), "random_formats")
)
def test_expbuffer(program, scenario):
    program("integration/expbuffer").compare(scenario)
