"""A connect never leaves input unread that an edge-triggered loop would not be told of again."""

import pytest

from support import wire
from support.scripted import ScriptedServer
from support.tls import PASSWORD

PLAIN = {"sslmode": "disable", "gssencmode": "disable"}
CONNECTED = "PGRES_POLLING_OK: 1"
CLEARTEXT_PASSWORD = 3


@pytest.fixture
def connect(program):
    return program("connection/edge_triggered_connect")


@pytest.mark.parametrize("async_connect", [0, 1])
@pytest.mark.parametrize("user", ["postgres", "by_password", "by_md5", "by_scram"])
def test_each_login(connect, tls_server, user, async_connect):
    conninfo = tls_server.conninfo(user=user, password=PASSWORD, **PLAIN)
    run = connect.compare(conninfo=conninfo, env={"OXIPQ_ASYNC_CONNECT": async_connect})
    assert CONNECTED in run.stdout


def in_two_bursts(reply):
    """The client has read the first 100 bytes before the rest is sent."""

    def script(client):
        client.read_startup()
        client.send(wire.authentication(CLEARTEXT_PASSWORD), reply[:100])
        client.read_until("p")
        client.send(reply[100:])
        client.wait_for_hangup()

    return ScriptedServer(script)


@pytest.mark.parametrize("size", [10_000, 20_000, 40_000, 55_000])
def test_a_long_notice_during_start_up(connect, size):
    reply = wire.authentication() + wire.notice("x" * size) + wire.backend_key() + wire.ready()
    with in_two_bursts(reply) as peer:
        run = connect.compare(conninfo=f"{peer.conninfo()} password=x")
    assert CONNECTED in run.stdout


def test_a_long_refusal(connect):
    with in_two_bursts(wire.error("x" * 29_000, "FATAL")) as peer:
        run = connect.on_ours(conninfo=f"{peer.conninfo()} password=x")
    assert "strlen(PQerrorMessage(conn)): 29" in run.stdout
