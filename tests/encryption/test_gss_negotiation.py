"""How a connection comes to be encrypted by GSSAPI, or falls back."""

import socket
import time

import pytest

from support import wire
from support.kerberos import USER, packet_relay
from support.matrix import SSLMODES, cells, expected_outcome, is_as_on_stock
from support.proxy import Faults, Proxy
from support.scripted import Client, ScriptedServer

NO_TICKET = {"KRB5CCNAME": "FILE:absent"}


class WithoutGss(Proxy):
    """Makes the server look like one that was built without GSSAPI."""

    def serve(self, client):
        if client.recv(8, socket.MSG_PEEK)[4:] == wire.int32(wire.GSS_REQUEST):
            client.recv(8)
            client.sendall(b"N")
        super().serve(client)


def outcome(cell, policy, has_gss):
    """GSSAPI comes first, and beats any sslmode. Without it, the rest is as for TLS alone."""
    is_strict = SSLMODES.index(cell["sslmode"]) >= SSLMODES.index("require")
    if cell["sslnegotiation"] == "direct" and not is_strict:
        return "refused"
    if has_gss and cell["gssencmode"] != "disable" and policy in ("either", "only_gss"):
        return "over GSS"
    if cell["gssencmode"] == "require" or policy == "only_gss":
        return "refused"
    return expected_outcome(cell, policy).replace("encrypted", "over TLS")


def matrix(server, policy, *, has_gss):
    tls = {"sslmode": SSLMODES, "sslnegotiation": ["postgres", "direct"]}
    roots = ["absent.crt", "root.crt", "stranger.crt"]
    # Only where GSSAPI can give way to TLS do the roots have a part to play.
    all_cells = cells(**tls, sslrootcert=roots, gssencmode=["prefer"])
    all_cells += cells(**tls, sslrootcert=["stranger.crt"], gssencmode=["disable", "require"])
    all_cells = filter(is_as_on_stock, all_cells)
    user = "postgres" if policy == "either" else policy
    return [(server.conninfo(user=user, **c), outcome(c, policy, has_gss)) for c in all_cells]


@pytest.mark.parametrize("policy", ["either", "only_gss", "only_tls", "only_plain"])
def test_modes(gss_attempts, gss_server, policy):
    gss_attempts.expect(*matrix(gss_server, policy, has_gss=True))


def test_modes_without_a_ticket(gss_attempts, gss_server):
    run = gss_attempts.expect(*matrix(gss_server, "either", has_gss=False), **NO_TICKET)
    assert "GSSAPI encryption required but no credential cache" in run.stdout


def test_modes_when_the_server_declines(gss_attempts, gss_server):
    with WithoutGss(gss_server.port) as proxy:
        run = gss_attempts.expect(*matrix(proxy, "either", has_gss=False))
    assert "server doesn't support GSSAPI encryption, but it was required" in run.stdout


def test_a_unix_socket_is_never_encrypted(gss_attempts, gss_server):
    local = gss_server.conninfo(host=gss_server.socket_directory)
    gss_attempts.expect(
        (local, "in the clear"), (f"{local} gssencmode=require", "not supported over a local")
    )


def test_a_failed_handshake_falls_back(gss_attempts, gss_server):
    gss_attempts.expect(
        (gss_server.conninfo(krbsrvname="absent"), "over TLS"),
        (gss_server.conninfo(krbsrvname="absent", user="only_gss"), "could not initiate GSSAPI"),
        (gss_server.conninfo(krbsrvname="foreign"), "over TLS"),
        (gss_server.conninfo(krbsrvname="foreign", user="only_gss"), "no pg_hba.conf entry"),
    )


def test_tls_after_gssapi_does_not_fall_back_on_our_failure(program, gss_server, ticket, pki):
    conninfo = gss_server.conninfo(krbsrvname="absent")
    env = {**ticket, "PGSSLROOTCERT": pki.stranger.pem.decode()}
    run = program("authentication/gss").on_ours("attempt", stdin=conninfo, env=env)
    assert run.stdout.startswith("refused")
    assert "certificate verify failed" in run.stdout


def test_an_expired_ticket(gss_attempts, gss_server, realm, home):
    expired = realm.log_in(home / "expired", "-l", "1s")
    time.sleep(2)
    gss_attempts.expect(
        (gss_server.conninfo(), "over TLS"),
        (gss_server.conninfo(gssencmode="require"), "refused"),
        (gss_server.conninfo(gssencmode="disable", user=USER), "Ticket expired"),
        **expired,
    )


def test_a_hang_up_is_explained_where_stock_says_nothing(program, gss_server, ticket):
    conninfo = gss_server.conninfo(krbsrvname="foreign", gssencmode="require")
    ours = program("authentication/gss").on_ours("attempt", stdin=conninfo, env=ticket).stdout
    stock = program("authentication/gss").on_stock("attempt", stdin=conninfo, env=ticket).stdout
    assert ours.startswith(stock.removesuffix('"\n') + "server closed the connection")


def test_each_host_starts_afresh(gss_attempts, gss_server):
    with WithoutGss(gss_server.port) as proxy:

        def via(*ports):
            hosts = {"host": "127.0.0.1,127.0.0.1", "port": ",".join(map(str, ports))}
            return gss_server.conninfo(**hosts, target_session_attrs="prefer-standby")

        gss_attempts.expect(
            (via(proxy.port, gss_server.port), "over TLS as nobody, kept, used GSSAPI 0"),
            (via(gss_server.port, proxy.port), "over GSS"),
        )


def test_a_handshake_in_single_bytes(gss_attempts, gss_server):
    with Proxy(gss_server.port, to_client=Faults(chunk=1)) as proxy:
        gss_attempts.expect((proxy.conninfo(), "over GSS"))


def test_statuses_and_trace_of_a_polled_connect(program, gss_server, ticket):
    run = program("authentication/gss").compare(
        "connect_by_polling", conninfo=gss_server.conninfo(), env=ticket
    )
    assert "GSSENCResponse\t G" in run.stdout


def test_a_cancel_request_is_encrypted(program, gss_server, ticket):
    class Recording(Proxy):
        def serve(self, client):
            requests.append(int.from_bytes(client.recv(8, socket.MSG_PEEK)[4:]))
            super().serve(client)

    requests = []
    with Recording(gss_server.port) as proxy:
        program("authentication/gss").compare(
            "cancel_a_query", conninfo=proxy.conninfo(), env=ticket
        )
    assert requests == [wire.GSS_REQUEST] * 4


def answer_request(reply, then=None):
    """A server that has no TLS, and turns away whoever gets as far as a startup packet."""

    def script(client):
        while (code := client.read_packet()[0]) == wire.SSL_REQUEST:
            client.send(b"N")
        if code != wire.GSS_REQUEST:
            client.send(wire.error("turned away", "FATAL"))
            return
        client.send(reply)
        if then:
            client.read(int.from_bytes(client.read(4)))
            then(client)

    return ScriptedServer(script)


def test_cve_2021_23222_plaintext_behind_the_reply_is_refused(gss_attempts, gss_server):
    with packet_relay(gss_server.port, reply=b"G" + wire.greeting()) as relay:
        gss_attempts.expect((relay.conninfo(), "received unencrypted data after GSSAPI"))
    assert relay.connections == 2


@pytest.mark.parametrize("text", [wire.error("forged"), b"Eforged, never terminated"])
def test_cve_2022_41862_an_error_in_reply_is_not_shown(gss_attempts, text):
    with answer_request(text) as peer:
        run = gss_attempts.expect(
            (peer.conninfo(gssencmode="require"), "an error response during GSS encryption"),
            (peer.conninfo(), "turned away"),
        )
    assert "forged" not in run.stdout


def test_cve_2022_41862_an_error_in_the_handshake_is_not_shown(program, ticket):
    """Stock no longer reads past the end of this one, but it does show it."""
    with answer_request(b"G", lambda client: client.send(b"Eforged, never terminated")) as peer:
        conninfo = peer.conninfo(gssencmode="require")
        run = program("authentication/gss").on_ours("attempt", stdin=conninfo, env=ticket)
    assert run.stdout.endswith('error response during GSS encryption exchange\\n"\n')
    assert "forged" not in run.stdout


@pytest.mark.parametrize(
    ("reply", "message"),
    [(b"?", "invalid response to GSSAPI negotiation: ?"), (b"", "server closed")],
)
def test_a_reply_that_is_neither_yes_nor_no(gss_attempts, reply, message):
    with answer_request(reply) as peer:
        gss_attempts.expect((peer.conninfo(), message))
    assert peer.connections == 2


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (Client.reset, "server closed the connection unexpectedly"),
        (lambda client: client.send(wire.int32(65533)), "by the server (65533 > 65532)"),
        (lambda client: client.send(wire.int32(65532), bytes(65532)), "could not initiate"),
        (lambda client: client.send(wire.int32(6), b"forged"), "could not initiate"),
    ],
    ids=["reset", "oversize", "longest", "forged"],
)
def test_a_broken_handshake(gss_attempts, same_gssapi, ending, message):
    with answer_request(b"G", ending) as peer:
        gss_attempts.expect(
            (peer.conninfo(gssencmode="require"), message),
            (peer.conninfo(), "turned away"),
            **same_gssapi,
        )
