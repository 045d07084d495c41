import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("expbuffer"))
def test_expbuffer(program, scenario):
    program("expbuffer").compare(scenario)
