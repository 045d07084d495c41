"""How a connection comes to be encrypted, or not."""

import contextlib
import socket
import ssl

import pytest

from support import wire
from support.matrix import SSLMODES, cells, expected_outcome, is_as_on_stock
from support.proxy import Faults, Proxy
from support.scripted import Client, ScriptedServer
from support.tls import PASSWORD, accept_request, server_context, write_files


@pytest.mark.parametrize("policy", ["either", "only_tls", "only_plain", "no_tls"])
def test_modes(attempts, tls_server, server, policy):
    cluster = server if policy == "no_tls" else tls_server
    user = policy if policy.startswith("only") else "postgres"
    matrix = cells(
        sslmode=SSLMODES,
        sslnegotiation=["postgres", "direct"],
        sslrootcert=["absent.crt", "root.crt", "stranger.crt"],
        gssencmode=["disable"],
    )
    matrix = filter(is_as_on_stock, matrix)
    attempts.expect(
        *((cluster.conninfo(user=user, **cell), expected_outcome(cell, policy)) for cell in matrix)
    )


@pytest.mark.parametrize("method", ["trust", "password", "md5", "scram"])
def test_authentication(attempts, tls_server, method):
    def outcome(cell):
        named = {"trust": "none", "scram": "scram-sha-256"}.get(method, method)
        required = cell["require_auth"] or named
        is_let_in = (
            (required != f"!{named}" if required.startswith("!") else required == named)
            and (cell["channel_binding"] != "require" or method == "scram")
            and (cell["password"] == PASSWORD or method == "trust")
        )
        return "encrypted" if is_let_in else "refused"

    user = "postgres" if method == "trust" else f"by_{method}"
    dimensions = {"channel_binding": ["disable", "prefer", "require"], "sslmode": ["require"]}
    requirements = [None, "none", "password", "md5", "scram-sha-256", "!scram-sha-256"]
    matrix = cells(**dimensions, require_auth=requirements, password=[PASSWORD])
    matrix += cells(**dimensions, require_auth=[None], password=["wrong", None])
    attempts.expect(*((tls_server.conninfo(user=user, **cell), outcome(cell)) for cell in matrix))


def test_a_unix_socket_is_never_encrypted(attempts, tls_server):
    conninfo = tls_server.conninfo(host=tls_server.socket_directory, sslmode="verify-full")
    attempts.expect((conninfo, "in the clear"))


def test_each_host_starts_afresh(attempts, tls_server, server):
    def via(*clusters, **options):
        ports = ",".join(str(cluster.port) for cluster in clusters)
        return server.conninfo(host="127.0.0.1,127.0.0.1", port=ports, **options)

    attempts.expect(
        (via(server, tls_server, target_session_attrs="prefer-standby"), "in the clear"),
        (via(tls_server, server, target_session_attrs="prefer-standby"), "encrypted"),
        (via(server, tls_server, sslmode="require"), "server does not support SSL"),
    )


def test_protocol_versions(attempts, tls_server):
    def between(low, high):
        bounds = {"ssl_min_protocol_version": low, "ssl_max_protocol_version": high}
        return tls_server.conninfo(sslmode="require", **bounds)

    attempts.expect(
        (between("", ""), "TLSv1.3"),
        (between("TLSv1", "tlsv1.2"), "TLSv1.2"),
        (between("TLSv1.3", None), "TLSv1.3"),
        (between("TLSv1", "TLSv1.1"), "protocol version between TLSv1 and TLSv1.1."),
    )


def test_a_handshake_in_single_bytes(attempts, tls_server):
    with Proxy(tls_server.port, to_client=Faults(chunk=1)) as proxy:
        attempts.expect((proxy.conninfo(sslmode="require"), "encrypted"))


@pytest.mark.parametrize(("reset", "message"), [(False, "unexpected eof"), (True, "SSL SYSCALL")])
def test_a_broken_handshake(attempts, reset, message):
    def script(client):
        accept_request(client)
        client.read(int.from_bytes(client.read(5)[3:]))
        if reset:
            client.reset()

    with ScriptedServer(script) as peer:
        attempts.expect((peer.conninfo(sslmode="require"), message))


def serve_tls(context, conversation, *, direct=False, reply=b"S"):
    def script(client):
        if not direct:
            accept_request(client, reply)
        with contextlib.suppress(ssl.SSLError), context.wrap_socket(client.socket, True) as inner:
            conversation(Client(inner))

    return ScriptedServer(script)


def turn_away(client):
    client.read_packet()
    client.send(wire.error("turned away", "FATAL"))


def test_direct_negotiation_needs_alpn(attempts, pki, home):
    context = server_context(pki.server, home)
    with serve_tls(context, turn_away, direct=True) as peer:
        conninfo = peer.conninfo(sslmode="require", sslnegotiation="direct")
        attempts.expect((conninfo, "established without ALPN"))
        context.set_alpn_protocols(["postgresql"])
        attempts.expect((conninfo, "turned away"))


def test_a_server_too_old_for_the_minimum(attempts, pki, home):
    context = server_context(pki.server, home)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with serve_tls(context, turn_away) as peer:
        conninfo = peer.conninfo(sslmode="require", ssl_min_protocol_version="TLSv1.3")
        attempts.expect((conninfo, "between TLSv1.3 and TLSv1.3."))


def test_a_message_that_arrives_with_the_end_of_the_handshake(attempts, pki, home):
    context = server_context(pki.server, home)
    context.maximum_version = ssl.TLSVersion.TLSv1_2

    def script(client):
        accept_request(client)
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        with context.wrap_socket(client.socket, server_side=True) as inner:
            inner.sendall(wire.error("too busy", "FATAL"))
            inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
            Client(inner).wait_for_hangup()

    with ScriptedServer(script) as peer:
        attempts.expect((peer.conninfo(sslmode="require", connect_timeout=10), "too busy"))


def test_polling_ends_as_blocking_does(logins, openssl, tls_server, server, pki, home):
    write_files(home, {"stranger.crt": pki.stranger.pem})
    conninfos = [
        tls_server.conninfo(sslmode="require", sslnegotiation="direct"),
        tls_server.conninfo(user="only_plain"),
        tls_server.conninfo(user="only_tls", sslmode="allow"),
        tls_server.conninfo(sslmode="require", sslrootcert="stranger.crt"),
        tls_server.conninfo(sslmode="verify-ca"),
        server.conninfo(sslmode="require"),
    ]
    outcomes = logins.compare(*conninfos, how="polling", env=openssl)
    assert [outcome.ok for outcome in outcomes] == [1, 1, 1, 0, 0, 0]
    assert outcomes == logins.compare(*conninfos, env=openssl)


def test_server_name_indication(attempts, pki, home):
    names = []
    context = server_context(pki.server, home)
    context.sni_callback = lambda _, name, __: names.append(name)
    hosts = [("db.test", 1), ("db.test", 0), ("127.0.0.1", 1), ("::1", 1), (None, 1)]
    with serve_tls(context, turn_away) as peer:
        options = {"hostaddr": "127.0.0.1", "sslmode": "require"}
        lines = [peer.conninfo(host=host, sslsni=sni, **options) for host, sni in hosts]
        attempts.compare(lines, PGHOST=None)
    assert names == ["db.test", None, None, None, None] * 2


def test_cve_2021_23222_plaintext_behind_the_reply_is_refused(attempts, pki, home):
    injected = b"S" + wire.greeting()
    with serve_tls(
        server_context(pki.server, home), Client.wait_for_hangup, reply=injected
    ) as peer:
        attempts.expect((peer.conninfo(), "received unencrypted data after SSL response"))
    assert peer.connections == 2


@pytest.mark.parametrize("text", [wire.error("forged"), b"Eforged, never terminated"])
def test_cve_2022_41862_and_2024_10977_an_error_is_not_shown_or_retried(attempts, text):
    with ScriptedServer(lambda client: accept_request(client, text)) as peer:
        run = attempts.expect((peer.conninfo(), "an error response during SSL exchange"))
    assert "forged" not in run.stdout
    assert peer.connections == 2


def test_cve_2024_10977_unlike_in_stock_the_error_does_not_return_as_a_notice(program):
    with ScriptedServer(lambda client: accept_request(client, wire.error("forged"))) as peer:
        ours = program("authentication/leftovers").on_ours(
            "drain_after_failure", conninfo=peer.conninfo()
        )
        assert "forged" not in ours.stdout + ours.stderr
        stock = program("authentication/leftovers").on_stock(
            "drain_after_failure", conninfo=peer.conninfo()
        )
        assert "forged" in stock.stderr


@pytest.mark.parametrize(
    ("reply", "message"), [(b"?", "invalid response to SSL negotiation: ?"), (b"", "server closed")]
)
def test_a_reply_that_is_neither_yes_nor_no(attempts, reply, message):
    with ScriptedServer(lambda client: accept_request(client, reply)) as peer:
        attempts.expect((peer.conninfo(), message))


def test_channel_binding_exposes_a_relay(attempts, tls_server, pki, home):
    """The relay has a valid certificate of its own, and talks TLS to both sides."""
    upstream = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    upstream.check_hostname = False
    upstream.verify_mode = ssl.CERT_NONE

    def relay(client):
        with socket.create_connection(("127.0.0.1", tls_server.port)) as plain:
            plain.sendall(wire.int32(8) + wire.int32(wire.SSL_REQUEST))
            assert plain.recv(1) == b"S"
            with upstream.wrap_socket(plain) as server:
                for _ in ["startup", "first SCRAM message", "proof"]:
                    server.sendall(client.socket.recv(4096))
                    client.send(server.recv(4096))

    with serve_tls(server_context(pki.root.issue("relay"), home), relay) as peer:
        conninfo = peer.conninfo(user="by_scram", password=PASSWORD, sslmode="require")
        attempts.expect((conninfo, "SCRAM channel binding check failed"))


def test_key_log(attempts, tls_server, home):
    def logging_to(path):
        return tls_server.conninfo(sslmode="require", sslkeylogfile=path), "encrypted"

    run = attempts.expect(*map(logging_to, ["keys", None, "absent/keys", "/dev/full"]))
    assert 'could not open SSL key logging file "absent/keys": No such file' in run.stderr
    assert 'could not write to SSL key logging file "/dev/full": No space' in run.stderr
    labels = [line.split()[0] for line in (home / "keys").read_text().splitlines()]
    assert labels.count("CLIENT_TRAFFIC_SECRET_0") == 2
    assert labels[: len(labels) // 2] == labels[len(labels) // 2 :]
    assert (home / "keys").stat().st_mode & 0o777 == 0o600
