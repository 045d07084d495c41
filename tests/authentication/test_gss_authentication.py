"""Logging in with a Kerberos ticket, and the library that does it."""

import re

import pytest

from support import wire
from support.kerberos import REALM, USER
from support.matrix import cells
from support.project import output_of
from support.scripted import ScriptedServer
from support.tls import PASSWORD

PRINCIPAL = f"{USER}@{REALM}"
CHANNELS = {
    "in the clear": {"gssencmode": "disable", "sslmode": "disable"},
    "over TLS": {"gssencmode": "disable", "sslmode": "require"},
    "over GSS": {"gssencmode": "require"},
}
CLEAR = CHANNELS["in the clear"]
NO_TICKET = {"KRB5CCNAME": "FILE:absent"}
GSS, GSS_CONTINUE, SSPI = 7, 8, 9

each_channel = pytest.mark.parametrize("channel", CHANNELS)


@each_channel
def test_names(gss_attempts, gss_server, channel):
    def to(**options):
        return gss_server.conninfo(**{"user": USER, **CHANNELS[channel], **options})

    let_in = f"{channel} as {PRINCIPAL}, kept"
    # Encryption makes do with the address as a name, and authentication does not.
    nameless = let_in if channel == "over GSS" else "host name must be specified"
    gss_attempts.expect(
        (to(), let_in),
        (to(host="db.test", hostaddr="127.0.0.1"), let_in),
        (to(host=None, hostaddr="127.0.0.1"), nameless),
        (to(krbsrvname="other"), let_in),
        (to(gsslib="gssapi"), let_in),
        (to(gsslib="sspi"), let_in),
        (to(krbsrvname="absent"), f"absent/127.0.0.1@{REALM} not found in Kerberos database"),
        (to(host="absent.test", hostaddr="127.0.0.1"), "not found in Kerberos database"),
        (to(user="stranger"), r"GSSAPI authentication failed for user \"stranger\""),
        PGHOST=None,
    )
    gss_attempts.expect((to(), "absent/127.0.0.1"), PGKRBSRVNAME="absent")


def test_tickets_that_do_not_serve(gss_attempts, gss_server):
    conninfo = gss_server.conninfo(user=USER, **CLEAR)
    gss_attempts.expect((conninfo, "No Kerberos credentials available"), **NO_TICKET)
    gss_attempts.expect((f"{conninfo} krbsrvname=foreign", "The ticket isn't for us"))


@each_channel
def test_delegation(gss_attempts, gss_server, realm, home, channel):
    def to(delegation):
        return gss_server.conninfo(user=USER, gssdelegation=delegation, **CHANNELS[channel])

    gss_attempts.expect((to(1), ", delegated"), (to(0), ", kept"), (to(None), ", kept"))
    gss_attempts.expect((to(None), ", delegated"), PGGSSDELEGATION=1)
    gss_attempts.expect((to(1), ", kept"), **realm.log_in(home / "not-forwardable", "-F"))


@each_channel
def test_require_auth(gss_attempts, gss_server, channel):
    def outcome(user, require_auth):
        # Encryption authenticates, so under it the server never asks for GSSAPI again.
        unasked = {"none", "gss"} if channel == "over GSS" else {"none"}
        methods = {"postgres": unasked, "by_scram": {"scram-sha-256"}}.get(user)
        methods = methods or (unasked if channel == "over GSS" else {"gss"})
        named = set(require_auth.replace("!", "").split(","))
        is_let_in = methods - named if require_auth.startswith("!") else methods & named
        return channel if is_let_in else "authentication method requirement"

    matrix = cells(
        user=[USER, "postgres", "by_scram"],
        require_auth=["gss", "!gss", "sspi", "none", "!none", "!gss,!none", "gss,scram-sha-256"],
    )
    options = {"password": PASSWORD, **CHANNELS[channel]}
    gss_attempts.expect(
        *((gss_server.conninfo(**cell, **options), outcome(**cell)) for cell in matrix),
        (gss_server.conninfo(user=USER, channel_binding="require", **options), "channel binding"),
    )


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        ([(GSS, b""), (0, b"")], "server did not complete authentication"),
        ([(SSPI, b""), (0, b"")], "server did not complete authentication"),
        ([(GSS, b""), (GSS, b"")], "duplicate GSS authentication request"),
        ([(GSS, b""), (GSS_CONTINUE, b"forged")], "GSSAPI continuation error"),
        ([(GSS, b""), (GSS_CONTINUE, b"")], "GSSAPI continuation error"),
        ([(GSS_CONTINUE, b"out of turn")], "GSSAPI continuation error"),
    ],
    ids=["skipped", "skipped SSPI", "repeated", "forged", "empty", "out of turn"],
)
def test_a_server_that_does_not_prove_itself(gss_attempts, same_gssapi, requests, message):
    def script(client):
        client.read_startup()
        for code, token in requests:
            client.send(wire.authentication(code, token))
            assert client.read_message()[0] == "p"

    with ScriptedServer(script) as peer:
        gss_attempts.expect(
            (peer.conninfo(require_auth="gss,sspi", **CLEAR), message), **same_gssapi
        )


def test_no_connection(program):
    program("authentication/gss").compare("no_connection")


@each_channel
@pytest.mark.parametrize("scenario", ["inquire_of_the_context", "lose_and_reset"])
def test_the_context(program, gss_server, ticket, channel, scenario):
    conninfo = gss_server.conninfo(user=USER, **CHANNELS[channel])
    program("authentication/gss").compare(scenario, conninfo=conninfo, env=ticket)


def test_neither_gssapi_nor_ldap_nor_curl_is_linked(libraries):
    needed = output_of("ldd", libraries.ours.file)
    assert "libssl" in needed
    assert not re.search("gssapi|krb5|ldap|lber|curl", needed)


def test_gssapi_is_loaded_only_where_it_may_serve(program, server):
    def is_loaded(**options):
        conninfo = server.conninfo(**options)
        return (
            program("authentication/gss").on_ours("is_gssapi_loaded", conninfo=conninfo).stdout
            == "yes"
        )

    assert is_loaded()
    assert not is_loaded(gssencmode="disable")
    assert not is_loaded(host=server.socket_directory)


def test_a_library_that_does_not_load(program, libraries, gss_server, ticket, home):
    """It is named where it is required. Elsewhere it is as if the user had no ticket."""
    (home / "libgssapi_krb5.so.2").touch()
    env = {**ticket, "LD_LIBRARY_PATH": f"{libraries.ours.libdir}:{home}"}
    options = [{}, {"gssencmode": "require"}, {"user": USER}]
    lines = "\n".join(gss_server.conninfo(**each) for each in options)
    preferred, *required = (
        program("authentication/gss").on_ours("attempt", stdin=lines, env=env).stdout.splitlines()
    )
    assert preferred.startswith("over TLS as nobody")
    named = r"could not load library \"libgssapi_krb5.so.2\": "
    assert [line.startswith("refused") and named in line for line in required] == [True, True]
