"""The `connect` event of OXIPQ_LOG."""

import time

import pytest

from support import wire
from support.black_hole import black_hole
from support.events import parse_events
from support.proxy import Faults, Proxy
from support.scripted import ScriptedServer
from support.tls import PASSWORD


@pytest.fixture
def connect(logins, home):
    """Gives the last outcome, and the events."""

    def connect(*conninfos, env=None, **options):
        env = {"OXIPQ_LOG": "log", **(env or {})}
        outcomes = logins.on_ours(*conninfos, env=env, **options)
        return outcomes[-1], parse_events((home / "log").read_bytes(), "connect")

    return connect


def facts(events, *names):
    return [tuple(event.get(name) for name in names) for event in events]


@pytest.mark.parametrize(("how", "is_async"), [("blocking", 0), ("polling", 0), ("polling", 1)])
def test_each_host_and_address(connect, tls_server, closed_port, how, is_async):
    name = f"via-{closed_port}.test"
    hosts = f"absent.test,/nonexistent,{name}"
    outcome, events = connect(
        tls_server.conninfo(host=hosts, user="by_scram", password=PASSWORD),
        how=how,
        query="SELECT pg_backend_pid()",
        env={"OXIPQ_ASYNC_CONNECT": is_async},
    )
    assert facts(events, "host", "address", "outcome", "phase", "backend_pid") == [
        ("absent.test", None, "failed", "dns", None),
        ("/nonexistent", None, "failed", "tcp", None),
        (name, "127.0.0.1", "failed", "tcp", None),
        (name, "127.0.0.1", "ok", None, int(outcome.answer)),
    ]
    assert [event.get("error") for event in events] == [
        'could not translate host name "?" to address: Name or service not known',
        "No such file or directory",
        "Connection refused",
        None,
    ]
    assert facts(events[-1:], "port", "user", "database", "encryption", "method") == [
        (tls_server.port, "by_scram", "postgres", "tls", "scram-sha-256-plus")
    ]


def test_the_time_of_each_phase(connect, tls_server):
    with Proxy(tls_server.port, to_client=Faults(delay=0.03)) as slow:
        began = time.monotonic()
        _, [event] = connect(slow.conninfo(host="slow-1.test", user="by_scram", password=PASSWORD))
        elapsed = 1000 * (time.monotonic() - began)
    least = {"dns_ms": 300, "tcp_ms": 0, "tls_ms": 60, "auth_ms": 90, "startup_ms": 0}
    assert all(event[name] >= least[name] for name in least), event
    assert event["total_ms"] == pytest.approx(sum(event[name] for name in least), abs=0.01)
    assert event["total_ms"] < elapsed


def test_outcomes(connect, tls_server):
    to = tls_server.conninfo
    _, events = connect(
        to(user="by_md5", password="wrong"),
        to(user="only_plain"),
        to(user="by_scram", sslmode="disable"),
        to(dbname="absent"),
        to(sslmode="verify-full"),
        to(target_session_attrs="standby"),
    )
    assert facts(events, "outcome", "phase", "sqlstate", "error") == [
        ("retried", "auth", "28P01", "the server refused the password"),
        ("failed", "auth", "28P01", "the server refused the password"),
        ("retried", "auth", "28000", "the server refused the login"),
        ("ok", None, None, None),
        ("failed", "auth", None, "no password supplied"),
        ("failed", "startup", "3D000", "the database does not exist"),
        ("failed", "tls", None, 'root certificate file "?" does not exist'),
        ("failed", "startup", None, "server is not in hot standby mode"),
    ]


def test_a_timeout_and_a_hangup(connect):
    with black_hole() as hole, ScriptedServer(lambda client: client.read_startup()) as rude:
        ports = f"{hole.getsockname()[1]},{rude.port}"
        _, events = connect(f"host=127.0.0.1,127.0.0.1 port={ports} connect_timeout=1")
    assert facts(events, "outcome", "phase", "error") == [
        ("failed", "tcp", "timeout expired"),
        ("failed", "auth", "server closed the connection unexpectedly"),
    ]
    assert events[0]["tcp_ms"] > 900


def test_the_reason_leaves_out_what_an_error_quotes(connect):
    def refuse(client):
        client.read_startup()
        client.send(wire.message("v", wire.int32(3 << 16), wire.int32(1), b'pl"u\nm\0'))
        client.wait_for_hangup()

    with ScriptedServer(refuse) as peer:
        outcome, [event] = connect(peer.conninfo())
    assert event["error"].endswith('prefix ("?")')
    assert outcome.error.endswith(event["error"].replace("?", 'pl"u\nm') + "\n")


def test_the_reason_keeps_the_diagnosis_of_gssapi(connect, gss_server, ticket):
    _, [event] = connect(gss_server.conninfo(gssencmode="require", krbsrvname="absent"), env=ticket)
    assert "not found in Kerberos database" in event["error"]


def test_a_notice_is_not_the_outcome(connect):
    def warn_and_leave(client):
        client.read_startup()
        client.send(wire.authentication(), wire.notice("old", C="01000"))

    with ScriptedServer(warn_and_leave) as peer:
        _, events = connect(peer.conninfo())
    assert facts(events, "sqlstate", "error") == [
        (None, "server closed the connection unexpectedly")
    ]


def test_giving_up_resetting_and_cancelling(program, server):
    env = {"OXIPQ_LOG": "stderr"}
    run = program("connection/failover").on_ours("other_ways", conninfo=server.conninfo(), env=env)
    assert facts(parse_events(run.stderr, "connect"), "outcome", "is_cancel") == [
        ("abandoned", None),
        ("ok", None),
        ("ok", None),
        ("ok", True),
    ]
