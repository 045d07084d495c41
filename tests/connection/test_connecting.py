"""Finding a server: addresses, host lists, failover, time limits, and the handle's status."""

import os
import socket

import pytest

from cluster import server_account
from support import wire
from support.compiler import scenarios
from support.scripted import ScriptedServer

BOTH_WAYS = pytest.mark.parametrize("how", ["blocking", "polling"])
ASYNC = {"OXIPQ_ASYNC_CONNECT": 1}
PING_OK, PING_REJECT, PING_NO_RESPONSE, PING_NO_ATTEMPT = range(4)


@pytest.fixture(scope="module")
def standby(new_cluster):
    """It follows no primary, and also listens on an abstract socket."""
    settings = {"unix_socket_directories": f"@oxipq-{os.getpid()}"}
    with new_cluster(files={"standby.signal": ""}, settings=settings) as cluster:
        cluster.abstract_name = settings["unix_socket_directories"]
        yield cluster


@pytest.fixture
def silent_port():
    """Connections to it are made, and never answered."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def unreachable_port():
    """Connections to it are never made: its queue is full."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        yield listener.getsockname()[1]


def across(server, *ports, **options):
    hosts = ",".join("127.0.0.1" for _ in ports)
    return server.conninfo(host=hosts, port=",".join(map(str, ports)), **options)


def starting_up(client):
    client.read_startup()
    client.send(wire.error("the database system is starting up", "FATAL", C="57P03"))


@pytest.mark.parametrize("scenario", scenarios("connection/connection"))
def test_connection(program, server, scenario):
    program("connection/connection").compare(scenario, conninfo=server.conninfo())


@BOTH_WAYS
@pytest.mark.parametrize("env", [{}, ASYNC])
def test_every_kind_of_address(logins, server, standby, closed_port, how, env):
    cases = [
        (server.conninfo(), "127.0.0.1", "127.0.0.1"),
        (server.conninfo(host="loopback.test"), "loopback.test", "127.0.0.1"),
        (server.conninfo(host=f"via-{closed_port}.test"), f"via-{closed_port}.test", "127.0.0.1"),
        (server.conninfo(host=None, hostaddr="127.0.0.1"), "127.0.0.1", "127.0.0.1"),
        (server.conninfo(host="unknown.test", hostaddr="127.1"), "unknown.test", "127.0.0.1"),
        (server.conninfo(host=server.socket_directory), str(server.socket_directory), ""),
        (standby.conninfo(host=standby.abstract_name), standby.abstract_name, ""),
    ]
    outcomes = logins.compare(*(case[0] for case in cases), how=how, env={"PGHOST": None, **env})
    assert [(o.ok, o.host, o.hostaddr) for o in outcomes] == [(True, *case[1:]) for case in cases]


@BOTH_WAYS
@pytest.mark.parametrize("env", [{}, ASYNC])
def test_every_failure_is_told(logins, server, closed_port, how, env):
    hosts = ["127.0.0.1", "unknown.test", "/nonexistent", f"via-{closed_port}.test", "/" + "x" * 99]
    hosts += [f"@oxipq-nobody-{os.getpid()}"]
    cases = [
        ({"host": ",".join(hosts), "port": closed_port}, "Connection refused"),
        ({"host": "unknown.test"}, 'could not translate host name "unknown.test"'),
        ({"hostaddr": "loopback.test"}, 'could not parse network address "loopback.test"'),
        ({"port": 0}, 'invalid port number: "0"'),
        ({"host": "127.0.0.1,127.0.0.1", "port": f"x,{server.port}"}, "invalid integer value"),
        ({"dbname": "absent"}, 'database "absent" does not exist'),
        ({"keepalives": "x"}, 'for connection option "keepalives"'),
        ({"keepalives_count": 1000}, "setsockopt(TCP_KEEPCNT) failed"),
        ({"keepalives_idle": -1}, "setsockopt(TCP_KEEPIDLE) failed"),
        ({"tcp_user_timeout": "1s"}, 'for connection option "tcp_user_timeout"'),
        ({"sslmode": "require"}, "server does not support SSL, but SSL was required"),
        ({"gssencmode": "require"}, "GSSAPI encryption required but no credential cache"),
        ({"gssencmode": "require", "host": server.socket_directory}, "over a local socket"),
        ({"sslmode": "often"}, 'invalid sslmode value: "often"'),
        ({"unknown": 1}, 'invalid connection option "unknown"'),
    ]
    outcomes = logins.compare(*(server.conninfo(**case) for case, _ in cases), how=how, env=env)
    for (_, error), outcome in zip(cases, outcomes, strict=True):
        assert not outcome.ok
        assert error in outcome.error
    assert outcomes[0].error.count(" failed: ") == 5


@BOTH_WAYS
def test_failover(logins, server, closed_port, how):
    with ScriptedServer(starting_up) as starting:
        moved_on, refused = logins.compare(
            across(server, closed_port, 70000, starting.port, server.port),
            across(server, server.port, starting.port, dbname="absent"),
            how=how,
        )
    assert (moved_on.ok, moved_on.error, moved_on.port) == (True, "", str(server.port))
    assert (refused.ok, refused.port) == (False, str(server.port))


@BOTH_WAYS
def test_target_session_attrs(logins, server, standby, how):
    primary, replica = server.port, standby.port
    read_only = "-cdefault_transaction_read_only=on"
    cases = [
        ("any", [replica, primary], None, replica),
        ("read-write", [replica, primary], None, primary),
        ("read-write", [replica, primary], read_only, None),
        ("read-only", [primary, replica], None, replica),
        ("read-only", [primary, replica], read_only, primary),
        ("read-only", [primary], None, None),
        ("primary", [replica, primary], read_only, primary),
        ("primary", [replica], None, None),
        ("standby", [primary, replica], None, replica),
        ("standby", [primary], None, None),
        ("prefer-standby", [primary, replica], None, replica),
        ("prefer-standby", [primary], None, primary),
    ]
    outcomes = logins.compare(
        *(across(server, *ports, target_session_attrs=t, options=o) for t, ports, o, _ in cases),
        how=how,
    )
    assert [int(o.port) if o.ok else None for o in outcomes] == [case[-1] for case in cases]


def test_load_balancing_shuffles_hosts_and_addresses(logins, server, standby):
    query, tries = "SELECT pg_is_in_recovery()", 30
    for conninfo in (
        across(server, standby.port, server.port),
        server.conninfo(host=f"via-{standby.port}.test"),
    ):
        balanced = f"{conninfo} load_balance_hosts=random"
        outcomes = logins.on_ours(*[conninfo] * 5, *[balanced] * tries, query=query)
        assert {outcome.answer for outcome in outcomes[:5]} == {"t"}
        assert {outcome.answer for outcome in outcomes[5:]} == {"t", "f"}


def test_connect_timeout_is_per_address(logins, server, silent_port, unreachable_port):
    moved_on, gave_up, invalid = logins.compare(
        server.conninfo(host=f"via-{unreachable_port}.test", connect_timeout=1),
        server.conninfo(port=silent_port, connect_timeout=1),
        server.conninfo(connect_timeout="soon"),
    )
    assert moved_on.ok
    assert gave_up.error.endswith("failed: timeout expired\n")
    assert 'invalid integer value "soon"' in invalid.error


def test_a_polling_caller_is_woken_past_silent_hosts(logins, server, silent_port, unreachable_port):
    hosts = "127.0.0.1,silent.test,127.0.0.1,loopback.test"
    ports = f"{unreachable_port},{server.port},{silent_port},{server.port}"
    moved_on, gave_up = logins.on_ours(
        server.conninfo(host=hosts, port=ports, connect_timeout=1),
        server.conninfo(host="silent.test", connect_timeout=1),
        how="polling",
        query="SELECT 1",
        env=ASYNC,
    )
    assert (moved_on.host, moved_on.answer) == ("loopback.test", "1")
    assert gave_up.error == (
        'could not translate host name "silent.test" to address: timeout expired\n'
    )


@pytest.mark.parametrize("scenario", scenarios("connection/async_connect"))
def test_async_connect(program, server, scenario):
    program("connection/async_connect", "support/intercept/resolver").on_ours(
        scenario, conninfo=server.conninfo(), env=ASYNC
    )


def test_an_abandoned_lookup_keeps_the_library_loaded(program, server):
    conninfo = server.conninfo(host="silent.test")
    program("connection/lookup_unload", "support/intercept/resolver").on_ours(
        conninfo=conninfo, env=ASYNC
    )


@pytest.mark.parametrize("scenario", scenarios("connection/connection_edges"))
def test_where_stock_crashes_or_says_nothing(program, server, scenario):
    program("connection/connection_edges").on_ours(scenario, conninfo=server.conninfo())


def test_requirepeer(logins, server):
    local, owner = server.socket_directory, server_account().pw_name
    right, wrong, over_tcp = logins.compare(
        server.conninfo(host=local, requirepeer=owner),
        server.conninfo(host=local, requirepeer="somebody"),
        server.conninfo(requirepeer="somebody"),
    )
    assert right.ok
    assert (
        f'requirepeer specifies "somebody", but actual peer user name is "{owner}"' in wrong.error
    )
    assert over_tcp.ok


def test_replication_connections(logins, server):
    conninfos = (server.conninfo(replication=kind) for kind in ("true", "database"))
    outcomes = logins.compare(*conninfos, query="IDENTIFY_SYSTEM")
    identifier = server.sql("SELECT system_identifier FROM pg_control_system()")
    assert [outcome.answer for outcome in outcomes] == [identifier, identifier]


def test_protocol_versions(logins, pg18, server, new_cluster, debian):
    with new_cluster(debian) as old:
        outcomes = logins.compare(
            server.conninfo(),
            server.conninfo(max_protocol_version="latest"),
            server.conninfo(min_protocol_version="3.2"),
            old.conninfo(max_protocol_version="latest"),
            old.conninfo(min_protocol_version="3.2"),
            query="SELECT 1",
        )
    assert [outcome.protocol for outcome in outcomes] == [30000, 30002, 30002, 30000, 0]


def test_ping(logins, server, closed_port):
    def asking_for_a_password(client):
        client.read_startup()
        client.send(wire.authentication(3))

    with ScriptedServer(starting_up) as starting, ScriptedServer(asking_for_a_password) as asking:
        cases = {
            server.conninfo(): PING_OK,
            server.conninfo(user="absent"): PING_OK,
            asking.conninfo(): PING_OK,
            starting.conninfo(): PING_REJECT,
            across(server, starting.port, closed_port): PING_NO_RESPONSE,
            server.conninfo(host="unknown.test"): PING_NO_RESPONSE,
            server.conninfo(sslmode="often"): PING_NO_ATTEMPT,
            "host='unterminated": PING_NO_ATTEMPT,
        }
        outcomes = logins.compare(*cases, how="ping")
    assert [outcome.ping for outcome in outcomes] == list(cases.values())
