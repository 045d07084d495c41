"""`OXIPQ_BUSY_POLL`."""

import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("queries/waiting"))
def test_waiting(program, server, scenario):
    waiting = program("queries/waiting", "support/intercept/socket")
    waiting.on_ours(scenario, conninfo=server.conninfo())
