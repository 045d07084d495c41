"""Streaming takes little memory, however many connections do it and however slow the caller is."""

import pytest

from support import wire
from support.scripted import ScriptedServer
from support.tls import server_files

pytestmark = pytest.mark.no_valgrind("it measures memory, which Valgrind replaces")

MB = 1_000_000
HOW = pytest.mark.parametrize("how", ["rows", "copy"])


@pytest.fixture
def growth(program):
    def growth(*arguments, **options):
        streaming = program("memory/streaming_memory", "support/intercept/socket")
        return int(streaming.on_ours(*arguments, **options).stdout)

    return growth


@pytest.fixture(scope="module")
def roomy_server(new_cluster, pki):
    settings = {"max_connections": "410", "ssl": "on"}
    with new_cluster(files=server_files(pki.server), settings=settings) as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("how", "sslmode"), [("rows", "disable"), ("copy", "disable"), ("rows", "require")]
)
def test_200_connections_in_one_loop(growth, roomy_server, how, sslmode):
    conninfo = roomy_server.conninfo(sslmode=sslmode)
    assert growth("many_connections", how, conninfo=conninfo) < 25 * MB


@HOW
@pytest.mark.parametrize("rows", [12, 16])
def test_a_few_rows_for_each_read(growth, server, how, rows):
    assert growth("a_few_rows_for_each_read", how, rows, conninfo=server.conninfo()) < 12 * MB


def test_polling_idle_connections_takes_no_buffers(growth, server):
    assert growth("idle_connections_are_polled", conninfo=server.conninfo()) < MB


@pytest.mark.parametrize("left", [0, 1])
def test_a_million_notifications_leave_nothing_behind(growth, left):
    """The server is scripted, because a real one takes seconds to queue so many."""

    def script(client):
        client.let_in()
        client.read_until("Q")
        client.send(wire.notification("news") * 1_000_000)
        client.send(wire.command_complete("NOTIFY"), wire.ready())
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        assert growth("drained_notifications", left, conninfo=peer.conninfo()) < MB
