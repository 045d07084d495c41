"""Large objects and the fast-path interface."""

import pytest

from support import wire
from support.compiler import scenarios
from support.scripted import ScriptedServer

FUNCTIONS = """lo_open lo_close lo_creat lo_unlink lo_lseek lo_lseek64 lo_tell lo_tell64
    loread lowrite"""


@pytest.mark.parametrize("scenario", scenarios("queries/large_objects", but=["oversized_reply"]))
def test_large_objects(program, server, scenario):
    program("queries/large_objects").compare(scenario, conninfo=server.conninfo())


def test_cve_2026_6477_a_reply_cannot_overrun_its_buffer(program):
    def script(client):
        client.let_in()
        client.read_until("Q")
        client.send(
            wire.row_description("proname", "oid"),
            *(wire.data_row(name.encode(), b"1") for name in FUNCTIONS.split()),
            wire.command_complete("SELECT 10"),
            wire.ready(),
        )
        client.read_until("F")
        client.send(wire.message("V", wire.int32(9), b"123456789"), wire.ready())
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        program("queries/large_objects").compare("oversized_reply", conninfo=peer.conninfo())
