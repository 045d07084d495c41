"""Under `prefer`, only a failure of the server's leads to a connection in the clear."""

import base64
import contextlib
import ssl

import pytest

from support import wire
from support.scripted import ScriptedServer
from support.tls import server_context, write_files

UNVERIFIED = "certificate verify failed"


@pytest.fixture
def on_ours(attempts, tls_server, pki, home):
    """Says how one connect with these options and variables went."""
    client = pki.root.issue("by_cert")
    files = {
        "client.crt": client.pem,
        "client.key": client.key_file(),
        "locked.key": client.key_file(password="secret"),
        "expired.crt": pki.root.issue("by_cert", days=(-2, -1), key=client.key).pem,
        "revoked.crl": pki.root.revoke(pki.server),
        "garbage": b"garbage\n",
    }
    write_files(home, files)

    def on_ours(env=None, **options):
        conninfo, env = tls_server.conninfo(**options), {**attempts.env, **(env or {})}
        return attempts.program.on_ours("attempt", "tidily", stdin=conninfo, env=env).stdout

    return on_ours


def assert_refused(outcome, cause):
    assert outcome.startswith("refused"), outcome
    assert cause in outcome


def test_text_that_fails(on_ours, pki):
    root = pki.root.pem.decode()
    for variable, text, cause in [
        ("PGSSLROOTCERT", pki.stranger.pem.decode(), "checked against the root certificates"),
        ("PGSSLROOTCERT", root[:200], "may have been cut short"),
        ("PGSSLROOTCERT", base64.b64encode(root.encode()).decode(), "decode it first"),
        ("PGSSLCERT", root, "certificate present, but not private key"),
    ]:
        assert_refused(on_ours({variable: text}), cause)


def test_named_files_that_fail(on_ours, tls_server):
    twice = {"host": "127.0.0.1,127.0.0.1", "port": f"{tls_server.port},{tls_server.port}"}
    expired = {"sslcert": "expired.crt", "sslkey": "client.key"}
    for options, cause in [
        ({"sslrootcert": "stranger.crt"}, UNVERIFIED),
        ({"sslrootcert": "stranger.crt", "user": "only_plain"}, UNVERIFIED),
        ({"sslrootcert": "stranger.crt", **twice}, UNVERIFIED),
        ({"sslrootcert": "stranger.crt", "oxipq_failover": 1, **twice}, UNVERIFIED),
        ({"sslrootcert": "garbage"}, "could not read root certificate"),
        ({"sslrootcert": "root.crt", "sslcrl": "revoked.crl"}, "certificate revoked"),
        ({"sslcert": "garbage"}, "could not read certificate"),
        ({"sslcert": "client.crt", "sslkey": "absent"}, "but not private key file"),
        ({"sslcert": "client.crt", "sslkey": "locked.key", "sslpassword": "x"}, "could not load"),
        ({**expired, "ssl_max_protocol_version": "TLSv1.2"}, "certificate expired"),
    ]:
        outcome = on_ours(**options)
        assert_refused(outcome, cause)
        assert "not tried without encryption" in outcome


@pytest.mark.parametrize("stray", ["stranger.crt", "garbage"])
def test_a_root_that_nobody_named(on_ours, home, stray):
    write_files(home, {".postgresql/root.crt": (home / stray).read_bytes()})
    assert on_ours().startswith("encrypted")
    assert on_ours(sslmode="allow", user="only_tls").startswith("encrypted")
    assert on_ours(user="only_plain").startswith("in the clear")
    assert on_ours(sslmode="require").startswith("refused")


def test_a_named_list_makes_the_default_root_count(on_ours, pki, home):
    write_files(home, {".postgresql/root.crt": pki.root.pem})
    assert_refused(on_ours(sslcrl="revoked.crl"), "certificate revoked")


def test_the_default_root_still_completes_our_chain(attempts, tls_server, pki, home):
    middle = pki.root.issue("middle", is_authority=True)
    client = middle.issue("by_cert")
    files = {"postgresql.crt": client.pem, "postgresql.key": client.key_file()}
    write_files(home / ".postgresql", {**files, "root.crt": pki.root.pem + middle.pem})
    attempts.expect((tls_server.conninfo(user="by_cert"), "as /CN=by_cert"))


def test_a_certificate_that_nobody_named(on_ours, home):
    write_files(home, {".postgresql/postgresql.crt": (home / "client.crt").read_bytes()})
    outcome = on_ours()
    assert outcome.startswith("encrypted")
    assert outcome.endswith('as nobody, used password 0, error: ""\n')
    for options in {"user": "by_cert"}, {"user": "only_plain"}, {"sslmode": "require"}:
        assert_refused(on_ours(**options), "but not private key file")


@pytest.mark.parametrize("directory", ["", "/absent/"])
def test_a_missing_file_whose_name_looks_like_base64(attempts, tls_server, directory):
    name = directory + base64.b64encode(b"A name that an upload service made up " * 3).decode()
    attempts.expect(
        (tls_server.conninfo(sslrootcert=name), "encrypted"),
        (tls_server.conninfo(sslcert=name), "encrypted"),
        (tls_server.conninfo(sslrootcert="root.crt", sslcrl=name), "encrypted"),
        (tls_server.conninfo(sslrootcert=name, sslmode="verify-ca"), "does not exist"),
    )


def test_a_cancel_request(program, tls_server, pki, home):
    write_files(home, {"root.crt": pki.root.pem, "stranger.crt": pki.stranger.pem})
    run = program("encryption/tls_stale_cancel").on_ours(
        "cancel", "stranger.crt", "root.crt", conninfo=tls_server.conninfo(sslrootcert="root.crt")
    )
    assert UNVERIFIED in run.stdout


@pytest.mark.parametrize("failure", ["hang-up", "alert", "not TLS"])
def test_a_failure_of_the_servers_still_falls_back(attempts, pki, home, failure):
    context = server_context(pki.server, home)
    context.maximum_version = ssl.TLSVersion.TLSv1_2

    def script(client):
        if client.read_packet()[0] != wire.SSL_REQUEST:
            client.send(wire.error("reached in the clear", "FATAL"))
            return
        client.send(b"S")
        if failure == "alert":
            with contextlib.suppress(ssl.SSLError):
                context.wrap_socket(client.socket, server_side=True)
            return
        client.read(int.from_bytes(client.read(5)[3:]))
        if failure == "not TLS":
            client.send(b"gibberish")

    with ScriptedServer(script) as peer:
        attempts.expect((peer.conninfo(ssl_min_protocol_version="TLSv1.3"), "reached in the clear"))


def test_a_read_that_fails_on_our_side(program, tls_server):
    failing = program("encryption/tls_failed_read", "support/intercept/socket")
    failing.on_ours("no_memory", conninfo=tls_server.conninfo(gssencmode="disable"))
