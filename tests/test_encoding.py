import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("encoding"))
def test_encoding(program, scenario):
    program("encoding").compare(scenario)
