"""Servers that misbehave before the client is in: scripted ones, and a real one behind a proxy."""

import base64
import contextlib
import hashlib
import hmac

import pytest

from support import wire
from support.proxy import Faults, Proxy
from support.scripted import ScriptedServer

SASL, SASL_CONTINUE, SASL_FINAL = 10, 11, 12
OFFER = wire.authentication(SASL, b"SCRAM-SHA-256\0\0")


def negotiation(version, *names, count=None):
    count = len(names) if count is None else count
    return wire.message("v", wire.int32(version), wire.int32(count), *map(wire.string, names))


def saying(*messages):
    def script(client):
        client.read_startup()
        client.send(*messages)
        client.wait_for_hangup()

    return script


def outcomes_of(logins, cases, **options):
    """Each case is a script and further connection options. One process tries them all."""
    with contextlib.ExitStack() as stack:
        conninfos = [
            stack.enter_context(ScriptedServer(script)).conninfo(password="right") + f" {more}"
            for script, more in cases
        ]
        return logins.compare(*conninfos, **options)


def check(logins, cases):
    """The last item of a case is a part of the error message, or nothing for success."""
    outcomes = outcomes_of(logins, [(script, more) for script, more, _ in cases])
    for (*_, error), outcome in zip(cases, outcomes, strict=True):
        assert error in outcome.error
        assert outcome.ok == (not error)


def test_malformed_first_replies(logins):
    let_in = wire.authentication()
    replies = [
        (b"HTTP/1.1 400 Bad Request\r\n", "expected authentication request from server, but"),
        (wire.notice("early"), "but received N"),
        (b"\xff", "but received \xff"),
        (b"R" + wire.int32(7), "received invalid authentication request"),
        (b"R" + wire.int32(2001), "received invalid authentication request"),
        (b"R" + wire.int32(-1), "received invalid authentication request"),
        (b"v" + wire.int32(4), "received invalid protocol negotiation message"),
        (b"Ecould not fork new process\0", "failed: could not fork new process\n"),
        (b"Ein the old style\n\0", "failed: in the old style\n"),
        (b"E" + b"x" * 40000, "received invalid error message"),
        (wire.message("E", b"Munterminated"), "received invalid error message"),
        (wire.error("go away", "FATAL"), "FATAL:  go away"),
        (wire.authentication(1), "Kerberos 4 authentication not supported"),
        (wire.authentication(2), "Kerberos 5 authentication not supported"),
        (wire.authentication(4), "Crypt authentication not supported"),
        (wire.authentication(6), "authentication method 6 not supported"),
        (wire.authentication(-1), "authentication method 4294967295 not supported"),
        (wire.authentication(5, b"ab"), "error sending password authentication"),
        (wire.authentication(SASL, b"PLAIN\0\0"), "none of the server's SASL"),
        (wire.authentication(SASL, b"SCRAM-SHA-256"), "invalid list of authentication mechanisms"),
        (wire.authentication(SASL, b"SCRAM-SHA-256-PLUS\0\0"), "over a non-SSL connection"),
        (wire.authentication(SASL_CONTINUE, b"r=x"), "without AUTH_REQ_SASL"),
        (OFFER + OFFER, "duplicate SASL authentication request"),
        (let_in + wire.command_complete("X"), "unexpected message from server during startup"),
        (let_in + wire.message("?"), "unexpected response from server"),
        (let_in + wire.error("no such database", "FATAL"), "FATAL:  no such database"),
        (let_in + wire.backend_key(key=b"too long"), "not allowed in protocol version 3.0"),
        (let_in + wire.notice("welcome") + wire.ready(), ""),
    ]
    check(logins, [(saying(reply), "", error) for reply, error in replies])


def test_protocol_negotiation(logins):
    latest, old = "max_protocol_version=latest", negotiation(wire.PROTOCOL_3_0)
    cases = [
        (old + wire.greeting(), latest, ""),
        (old, "min_protocol_version=3.2", "server only supports protocol version 3.0"),
        (old, "", "asks for no changes"),
        (old + old, latest, "duplicate protocol negotiation message"),
        (negotiation(wire.PROTOCOL_3_2), "", "higher-numbered version"),
        (negotiation(2 << 16), latest, "pre-3.0"),
        (negotiation(-1), latest, "negotiation message"),
        (negotiation(wire.PROTOCOL_3_0 + 1), latest, "non-existent 3.1"),
        (negotiation(wire.PROTOCOL_3_0, count=-1), latest, "negative number"),
        (negotiation(wire.PROTOCOL_3_0, count=1), latest, "message too short"),
        (negotiation(wire.PROTOCOL_3_0, "plain"), "", "without a"),
        (negotiation(wire.PROTOCOL_3_0, "_pq_.x"), "", "was not requested"),
        (wire.authentication() + wire.backend_key(key=bytes(257)), latest, "is too long"),
    ]
    check(logins, [(saying(reply), options, error) for reply, options, error in cases])


def scram(first="r={nonce}+,s=c2FsdA==,i=2", last="v={signature}", *, password=b"right", code=11):
    """A server that takes any proof. A message of None is left out."""

    def script(client):
        client.read_startup()
        client.send(OFFER)
        bare = client.read_until("p").split(b",,", 1)[1].decode()
        if first is not None:
            challenge = first.format(nonce=bare.split("r=", 1)[1])
            client.send(wire.authentication(code, challenge.encode()))
            unproved = client.read_until("p").decode().split(",p=")[0]
            salted = hashlib.pbkdf2_hmac("sha256", password, b"salt", 2)
            key = hmac.digest(salted, b"Server Key", "sha256")
            signature = hmac.digest(key, f"{bare},{challenge},{unproved}".encode(), "sha256")
            forms = {"signature": signature, "short": signature[:31], "long": signature * 30}
            encoded = {name: base64.b64encode(form).decode() for name, form in forms.items()}
            for message in [] if last is None else last.split("|"):
                client.send(wire.authentication(SASL_FINAL, message.format(**encoded).encode()))
        client.send(wire.greeting())
        client.wait_for_hangup()

    return script


def test_a_server_that_skips_a_scram_step(logins):
    strict, unfinished = "require_auth=scram-sha-256", "server did not complete authentication"
    check(
        logins,
        [
            (scram(), strict, ""),
            (scram(first=None), strict, unfinished),
            (scram(last=None), strict, unfinished),
            (scram(last=None), "require_auth=!none", unfinished),
            (scram(last=None), "", ""),
            (scram(code=SASL_FINAL), "", "SASL authentication was not completed"),
        ],
    )


def test_a_server_that_forges_a_scram_step(logins):
    cases = [
        (scram(first="r=somebody-elses-nonce-of-some-length,s=c2FsdA==,i=2"), "nonce mismatch"),
        (scram(first="r=,s=c2FsdA==,i=2"), "nonce mismatch"),
        (scram(first=""), "empty message"),
        (scram(first="r={nonce}\0"), "length mismatch"),
        (scram(first="m=x,r={nonce}"), 'attribute "r" expected'),
        (scram(first="r={nonce},s"), 'expected character "=" for attribute "s"'),
        (scram(first="r={nonce},s=c2FsdA=="), 'attribute "i" expected'),
        (scram(first="r={nonce},s=c2FsdA==,i=0"), "invalid iteration count"),
        (scram(first="r={nonce},s=c2FsdA==,i=2x"), "invalid iteration count"),
        (scram(first="r={nonce},s=c2FsdA==,i=2,x=extension", last="v={signature},x=y"), ""),
        (scram(last="e=no-resources"), "in SCRAM exchange: no-resources"),
        (scram(last="x={signature}"), 'attribute "v" expected'),
        (scram(last="v={signature}|v={signature}"), "invalid SCRAM exchange state"),
        # After a genuine exchange with this salt, so that its keys are in the cache.
        (scram(password=b"a guess"), "incorrect server signature"),
    ]
    check(logins, [(script, "", error) for script, error in cases])


def test_salt_and_signature_lengths_are_checked(logins):
    """CVE-2019-10164."""
    cases = [
        (scram(first="r={nonce},s=c2Fsd,i=2"), "invalid salt"),
        (scram(first="r={nonce},s=" + "c2Fs" * 400 + ",i=2"), "incorrect server signature"),
        (scram(last="v="), "invalid server signature"),
        (scram(last="v={short}"), "invalid server signature"),
        (scram(last="v={long}"), "invalid server signature"),
    ]
    check(logins, [(script, "", error) for script, error in cases])


def test_secrets_are_compared_in_constant_time(program):
    """CVE-2026-6478: the nonce and the signature both go through OpenSSL's comparison."""
    with ScriptedServer(scram()) as peer:
        conninfo = peer.conninfo(password="right")
        run = program("faults/constant_time").on_ours(conninfo=conninfo, env={"OXIPQ_CACHES": 0})
    assert run.stdout.split() == ["24", "32"]


def test_a_client_key_alone_does_not_trust_a_key_of_zeroes(logins):
    """Stock checks the signature against a salted password of zeroes, which anybody can forge."""

    def script(client):
        client.read_startup()
        client.send(OFFER)
        bare = client.read_until("p").split(b",,", 1)[1]
        challenge = bare.removeprefix(b"n=,") + b",s=c2FsdA==,i=2"
        client.send(wire.authentication(SASL_CONTINUE, challenge))
        transcript = b",".join([bare, challenge, client.read_until("p").split(b",p=")[0]])
        key = hmac.digest(bytes(32), b"Server Key", "sha256")
        signature = base64.b64encode(hmac.digest(key, transcript, "sha256"))
        client.send(wire.authentication(SASL_FINAL, b"v=" + signature), wire.greeting())
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        key = base64.b64encode(b"k" * 32).decode()
        [outcome] = logins.on_ours(peer.conninfo(scram_client_key=key))
    assert "incorrect server signature" in outcome.error


def old_server(answer):
    """One from before version 14, which must be asked whether it is writable or a standby."""

    def script(client):
        client.read_startup()
        version = wire.parameter_status("server_version", "13.0")
        client.send(wire.authentication(), version, wire.ready())
        shows = client.read_until("Q").startswith(b"SHOW transaction_read_only")
        if answer is None:
            client.send(wire.error("no answer"), wire.ready())
        else:
            row = wire.data_row([[b"f", b"t"], [b"off", b"on"]][shows][answer])
            client.send(wire.row_description("a"), row, wire.command_complete("X"), wire.ready())
        client.wait_for_hangup()

    return script


def test_an_old_server_is_asked_about_its_role(logins):
    cases = [
        (False, "read-write", ""),
        (True, "read-write", "session is read-only"),
        (False, "read-only", "session is not read-only"),
        (None, "read-only", '"SHOW transaction_read_only" failed'),
        (False, "primary", ""),
        (True, "primary", "server is in hot standby mode"),
        (True, "standby", ""),
        (False, "prefer-standby", ""),
        (None, "standby", '"SELECT pg_is_in_recovery()" failed'),
    ]
    check(logins, [(old_server(a), f"target_session_attrs={t}", error) for a, t, error in cases])


def test_a_server_that_does_not_know_application_name_is_tried_without(logins):
    def script(client):
        if b"application_name" in client.read_startup()[1]:
            client.send(wire.authentication(), wire.error("unknown", "FATAL", C="42704"))
        else:
            client.send(wire.greeting())
        client.wait_for_hangup()

    check(logins, [(script, "application_name=new", "")])


def test_the_startup_packet(logins):
    packets = []

    def script(client):
        packets.append(client.read_startup())
        client.send(wire.greeting())
        client.wait_for_hangup()

    options = "replication=database options=-x fallback_application_name=f client_encoding=latin1"
    env = {"PGDATESTYLE": "German", "PGTZ": "DeFault", "PGGEQO": ""}
    outcomes_of(logins, [(script, f"{options} max_protocol_version=3.2")], env=env)
    fields = "user postgres database postgres replication database options -x application_name f "
    fields += "client_encoding latin1 datestyle German geqo   "
    assert packets == 2 * [(wire.PROTOCOL_3_2, fields.replace(" ", "\0").encode())]


@pytest.mark.parametrize("how", ["blocking", "polling"])
def test_replies_that_come_a_byte_at_a_time(logins, server, how):
    with Proxy(server.port, to_client=Faults(chunk=1)) as proxy:
        [outcome] = logins.compare(proxy.conninfo(), how=how, query="SELECT 1")
    assert outcome.answer == "1"


def test_a_greeting_cut_at_every_byte(logins):
    greeting = wire.authentication(3) + wire.greeting()

    def script(client):
        length = int(client.read_startup()[1].split(b"\0")[1])
        client.send(greeting[:length])
        if length >= len(wire.authentication(3)):
            client.read_until("p")

    with ScriptedServer(script) as peer:
        lengths = range(len(greeting))
        outcomes = logins.compare(*(peer.conninfo(user=n, password="right") for n in lengths))
    assert all("server closed the connection unexpectedly" in o.error for o in outcomes)
