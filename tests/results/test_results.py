"""Reading, building and copying results."""

import pytest

from support import wire
from support.compiler import scenarios
from support.scripted import ScriptedServer

ODD_TAGS = [
    *("INSERT 42 7", "INSERT 42", "INSERT 42 ", "INSERT x 7", "INSERT 4x 7", "INSERT  7"),
    *("INSERT 4294967297 1", f"INSERT {'9' * 30} 1", "INSERT", "SELECT", "SELECT ", "SELECT 1x"),
    *("COPY 007", "MOVE -1", "select 1", f"FETCH {'1' * 100}", ""),
]


@pytest.mark.parametrize("scenario", scenarios("results/results", but=["odd_tags"]))
def test_results(program, server, scenario):
    program("results/results").compare(scenario, conninfo=server.conninfo())


def test_odd_command_tags(program):
    def script(client):
        client.let_in()
        for tag in ODD_TAGS:
            client.read_until("Q")
            client.send(wire.command_complete(tag), wire.ready())
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        run = program("results/results").compare("odd_tags", conninfo=peer.conninfo())
    assert "PQoidValue(result): 42\n" in run.stdout
