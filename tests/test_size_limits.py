"""Messages that the server would not take, and results that the application would not."""

import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("message_limit"))
def test_message_limit(program, server, scenario):
    program("message_limit", "intercept/intercept").on_ours(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("result_limit"))
def test_result_limit(program, server, scenario):
    program("result_limit").on_ours(scenario, conninfo=server.conninfo())
