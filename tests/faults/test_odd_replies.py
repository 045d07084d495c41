"""A call that fails says why, even if the server has sent no error."""

from support import wire
from support.options import save
from support.scripted import ScriptedServer


def test_a_show_that_returns_no_rows(program):
    def script(client):
        client.let_in()
        client.read_until("Q")
        client.send(wire.command_complete("SHOW"), wire.ready())
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        program("faults/odd_replies").on_ours("password_algorithm", conninfo=peer.conninfo())


def test_a_short_write_to_a_large_object(program, home):
    functions = [b"lo_creat", b"lo_open", b"lowrite"]

    def script(client):
        client.let_in()
        client.read_until("Q")
        rows = (wire.data_row(name, b"1") for name in functions)
        client.send(wire.row_description("proname", "oid"), *rows)
        client.send(wire.command_complete("SELECT 3"), wire.ready())
        for _ in functions:
            client.read_until("F")
            client.send(wire.message("V", wire.int32(4), wire.int32(1)), wire.ready())
        client.wait_for_hangup()

    file = save(home / "data", "more than one byte")
    with ScriptedServer(script) as peer:
        program("faults/odd_replies").on_ours("short_write", file, conninfo=peer.conninfo())
