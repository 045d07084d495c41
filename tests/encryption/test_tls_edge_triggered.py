"""TLS and GSSAPI handshakes finish in an edge-triggered loop, however much arrives at once."""

import pytest

from support import wire
from support.scripted import ScriptedServer
from support.tls import accept_request, server_files


@pytest.fixture
def connect(program):
    def connect(**options):
        return (
            program("encryption/tls_edge_triggered").compare("connect_on_edges", **options).stdout
        )

    return connect


@pytest.fixture(scope="module")
def verbose_server(new_cluster, pki):
    """Its certificate takes 40 kB."""
    identity = pki.root.issue("server", [f"{n:050}.test" for n in range(700)])
    with new_cluster(files=server_files(identity), settings={"ssl": "on"}) as cluster:
        yield cluster


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_long_tls_flight(connect, verbose_server, version):
    conninfo = verbose_server.conninfo(sslmode="require", ssl_max_protocol_version=version)
    assert connect(conninfo=conninfo) == "connected"


def test_a_hangup_behind_half_a_tls_record(connect, openssl):
    def script(client):
        accept_request(client)
        client.read(int.from_bytes(client.read(5)[3:]))
        client.send(b"\x16\3\3\0\x40half")

    with ScriptedServer(script) as peer:
        assert "unexpected eof" in connect(conninfo=peer.conninfo(sslmode="require"), env=openssl)


def test_a_gssapi_handshake(connect, gss_server, ticket):
    assert connect(conninfo=gss_server.conninfo(gssencmode="require"), env=ticket) == "connected"


def test_a_long_gssapi_token_is_read_to_its_end(program, ticket):
    """A real server's token is short. This one is nonsense, which shows only once it is whole."""

    def script(client):
        assert client.read_packet() == (wire.GSS_REQUEST, b"")
        client.send(b"G")
        client.read(int.from_bytes(client.read(4)))
        client.send(wire.int32(40_000), bytes(40_000))
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        conninfo = peer.conninfo(gssencmode="require")
        run = program("encryption/tls_edge_triggered").on_ours(
            "connect_on_edges", conninfo=conninfo, env=ticket
        )
    assert "could not initiate GSSAPI security context" in run.stdout
