"""Messages that the server would not take, and results that the application would not."""

import pytest

from support.compiler import scenarios
from support.memcheck import marking_bulk


@pytest.mark.parametrize("scenario", scenarios("memory/message_limit"))
def test_message_limit(program, server, scenario):
    program("memory/message_limit", "support/intercept/socket").on_ours(
        scenario, conninfo=server.conninfo()
    )


@pytest.mark.parametrize(
    "scenario",
    marking_bulk(
        scenarios("memory/result_limit"), "row_modes_stream_any_amount", "behind_a_blocked_write"
    ),
)
def test_result_limit(program, server, scenario):
    program("memory/result_limit").on_ours(scenario, conninfo=server.conninfo())
