import pytest

from support.compiler import scenarios
from support.memcheck import marking_bulk


@pytest.mark.parametrize("scenario", marking_bulk(scenarios("expbuffer"), "random_formats"))
def test_expbuffer(program, scenario):
    program("expbuffer").compare(scenario)
