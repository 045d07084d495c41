"""OXIPQ_FAILOVER=1, in blocking connects and in polling ones."""

import contextlib
import socket
import threading
import time
from pathlib import Path

import pytest

from support import wire
from support.black_hole import black_hole
from support.events import parse_events
from support.proxy import Proxy
from support.scripted import Client, ScriptedServer
from support.tls import PASSWORD, accept_request

ON = {"OXIPQ_FAILOVER": 1}


@pytest.fixture(params=["blocking", "polling"])
def connect(request, logins, home):
    """Gives the outcomes. `connect.events()` then gives the log's account of them."""

    def connect(*conninfos):
        env = {**ON, "OXIPQ_ASYNC_CONNECT": int(request.param == "polling"), "OXIPQ_LOG": "log"}
        return logins.on_ours(*conninfos, how=request.param, env=env)

    connect.events = lambda: parse_events((home / "log").read_bytes(), "connect")
    return connect


@pytest.fixture(scope="module")
def full_server(new_cluster):
    """It is full for everybody, which it says before it asks who is there."""
    settings = {"max_connections": 1, "superuser_reserved_connections": 0}
    with (
        new_cluster(settings=settings) as cluster,
        socket.create_connection(("127.0.0.1", cluster.port)) as occupant,
    ):
        packet = wire.int32(3 << 16) + b"user\0postgres\0\0"
        occupant.sendall(wire.int32(len(packet) + 4) + packet)
        assert occupant.recv(1) == b"R"
        yield cluster


def among(*ports, **options):
    options = {"user": "postgres", "dbname": "postgres", **options}
    hosts = f"host={','.join(['127.0.0.1'] * len(ports))} port={','.join(map(str, ports))}"
    return " ".join([hosts, *(f"{name}={value}" for name, value in options.items())])


def at(*addresses, **options):
    """One name, whose addresses are given as (4 or 6, port)."""
    name = "-".join(f"{family}.{port}" for family, port in addresses)
    return f"{among(1, **options)} host={name}.test"


def port_of(listener):
    return listener.getsockname()[1]


def test_a_full_server(connect, logins, full_server, server):
    both = among(full_server.port, server.port)
    moved, by_name, alone = connect(
        both, at((4, full_server.port), (4, server.port)), among(full_server.port)
    )
    assert (moved.ok, moved.port, by_name.ok) == (1, str(server.port), 1)
    assert "too many clients" in alone.error
    [without] = logins.compare(both)
    assert not without.ok
    [ping] = logins.on_ours(among(full_server.port), how="ping", env=ON)
    assert ping.ping == 0


def test_a_limit_that_is_found_after_the_login(logins, server, tls_server):
    server.sql("CREATE USER only_tls CONNECTION LIMIT 0")
    try:
        both = among(server.port, tls_server.port, user="only_tls")
        without, moved = logins.on_ours(both, f"{both} oxipq_failover=1")
    finally:
        server.sql("DROP USER only_tls")
    assert "too many connections for role" in without.error
    assert (moved.ok, moved.port) == (1, str(tls_server.port))


def test_a_limit_that_is_found_with_the_second_kind_of_encryption(connect, tls_server):
    """The server refuses this user in the clear, and is full over TLS."""
    tls_server.sql("ALTER USER only_tls CONNECTION LIMIT 0")
    try:
        with ScriptedServer(lambda client: (client.let_in(), client.wait_for_hangup())) as spare:
            [moved] = connect(among(tls_server.port, spare.port, user="only_tls", sslmode="allow"))
    finally:
        tls_server.sql("ALTER USER only_tls CONNECTION LIMIT -1")
    assert (moved.ok, moved.port) == (1, str(spare.port))


def during_the_handshake(client):
    accept_request(client)
    client.socket.recv(65536)


def after_the_login(client):
    client.read_startup()
    client.send(wire.authentication())


HANGUPS = [
    (lambda client: None, {}),
    (lambda client: None, {"sslmode": "disable"}),
    (lambda client: None, {"sslmode": "require", "sslnegotiation": "direct"}),
    (lambda client: client.reset(), {"sslmode": "require"}),
    (lambda client: (client.read_packet(), client.reset()), {"sslmode": "require"}),
    (lambda client: client.read_startup(), {}),
    (during_the_handshake, {"sslmode": "require"}),
    (during_the_handshake, {}),
    (after_the_login, {}),
]


def test_a_host_that_accepts_and_closes(connect, logins, tls_server):
    def tolerantly(script):
        def run(client):
            # After a broken handshake, the client comes back without TLS.
            with contextlib.suppress(AssertionError):
                script(client)

        return run

    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(ScriptedServer(tolerantly(script))) for script, _ in HANGUPS]
        conninfos = [
            among(peer.port, tls_server.port, **options)
            for peer, (_, options) in zip(peers, HANGUPS, strict=True)
        ]
        outcomes = connect(*conninfos)
        assert [outcome.error for outcome in outcomes] == [""] * len(HANGUPS)
        assert all(peer.connections for peer in peers)
        [without] = logins.on_ours(conninfos[5])
        assert "server closed the connection" in without.error


def test_a_refused_login_ends_the_connect(connect, tls_server, server):
    def hang_up_on_the_password(client):
        client.read_startup()
        client.send(wire.authentication(3))
        client.read_until("p")

    def refuse_and_then_hang_up(client):
        if client.read_packet()[0] != wire.SSL_REQUEST:
            client.send(wire.error("go away", "FATAL", C="28000"))

    with (
        Proxy(server.port) as spare,
        ScriptedServer(hang_up_on_the_password) as rude,
        ScriptedServer(refuse_and_then_hang_up) as fickle,
    ):
        outcomes = connect(
            among(tls_server.port, spare.port, user="by_scram", password="wrong"),
            among(tls_server.port, spare.port, user="only_tls", sslmode="disable"),
            among(tls_server.port, spare.port, user="by_cert", sslmode="require"),
            among(tls_server.port, spare.port, dbname="absent"),
            among(tls_server.port, spare.port, sslmode="verify-full"),
            among(rude.port, spare.port, password="any"),
            among(fickle.port, spare.port, sslmode="allow"),
        )
    assert not any(outcome.ok for outcome in outcomes)
    assert spare.connections == 0


def test_the_options_hold_at_the_next_host(connect, server, tls_server):
    cases = [
        (server, {"sslmode": "require"}, "does not support SSL"),
        (server, {"require_auth": "scram-sha-256"}, "requirement"),
        (server, {"target_session_attrs": "standby"}, "not in hot standby"),
        (tls_server, {"sslmode": "verify-ca"}, "root certificate"),
        (tls_server, {"user": "by_md5", "channel_binding": "require"}, "channel binding"),
    ]
    with ScriptedServer(lambda client: None) as rude:
        outcomes = connect(
            *(among(rude.port, peer.port, password=PASSWORD, **more) for peer, more, _ in cases)
        )
    for outcome, (_, _, error) in zip(outcomes, cases, strict=True):
        assert error in outcome.error


def tries(connect):
    return [(event["address"], event["outcome"]) for event in connect.events()]


def test_an_address_that_drops_packets(connect, tls_server):
    with black_hole("::1") as first, black_hole("::1") as second:
        name = at((6, port_of(first)), (6, port_of(second)), (4, tls_server.port))
        outcomes = connect(f"{name} sslmode=require", name)
    assert [(outcome.ok, outcome.hostaddr) for outcome in outcomes] == [(1, "127.0.0.1")] * 2
    # The families take turns, and the silent address is remembered.
    assert tries(connect) == [("::1", "abandoned"), ("127.0.0.1", "ok"), ("127.0.0.1", "ok")]
    assert 250 <= connect.events()[0]["tcp_ms"] < 5000


def test_a_race_leaves_no_descriptor_open(program, server):
    with black_hole("::1") as first, black_hole() as second:
        conninfo = at((6, port_of(first)), (4, port_of(second)), (4, server.port))
        env = {**ON, "OXIPQ_ASYNC_CONNECT": 1}
        racing = program("connection/failover", "support/intercept/resolver")
        racing.on_ours("racing", conninfo=conninfo, env=env)


def let_one_in(listener):
    with listener.accept()[0] as peer:
        Client(peer).let_in()
        Client(peer).wait_for_hangup()


def test_an_address_that_lost_the_race_is_not_left_out(connect):
    with black_hole("::1") as slow:

        def rudely(client):
            client.read_startup()
            slow.accept()[0].close()
            threading.Thread(target=let_one_in, args=[slow], daemon=True).start()

        with ScriptedServer(rudely) as rude:
            [outcome] = connect(at((6, port_of(slow)), (4, rude.port)))
    assert (outcome.ok, outcome.hostaddr) == (1, "::1")
    assert tries(connect) == [("::1", "abandoned"), ("127.0.0.1", "failed"), ("::1", "ok")]


def test_a_slow_address_can_still_win(connect):
    """The kernel repeats a SYN that was dropped after a second."""
    with black_hole("::1") as slow, black_hole() as dead:

        def await_the_race():
            syn_sent = f":{port_of(dead):04X} 02 "
            while syn_sent not in Path("/proc/net/tcp").read_text():
                time.sleep(0.02)
            slow.accept()[0].close()
            let_one_in(slow)

        threading.Thread(target=await_the_race, daemon=True).start()
        [outcome] = connect(at((6, port_of(slow)), (4, port_of(dead)), connect_timeout=20))
    assert (outcome.ok, outcome.hostaddr) == (1, "::1")
    assert tries(connect) == [("127.0.0.1", "abandoned"), ("::1", "ok")]


def test_each_racing_address_has_its_own_time_and_error(connect, closed_port):
    with black_hole("::1") as first, black_hole() as last:
        addresses = (6, port_of(first)), (4, closed_port), (4, port_of(last))
        [outcome] = connect(at(*addresses, connect_timeout=1))
    assert outcome.error.count("failed: timeout expired") == 2
    assert outcome.error.count("failed: Connection refused") == 1
    errors = {(event["address"], event["error"]) for event in connect.events()}
    assert errors == {
        ("127.0.0.1", "Connection refused"),
        ("::1", "timeout expired"),
        ("127.0.0.1", "timeout expired"),
    }
    assert [event["tcp_ms"] > 950 for event in connect.events()].count(True) == 2


def test_a_dead_host_costs_one_timeout(connect, server):
    with black_hole() as dead:
        outcomes = connect(*[among(port_of(dead), server.port, connect_timeout=1)] * 3)
        assert all(outcome.ok for outcome in outcomes)
        assert [event["port"] for event in connect.events()] == [port_of(dead), *[server.port] * 3]


def test_a_host_that_failed_is_tried_last_and_never_left_out(program, libraries):
    down = set()

    def serve(client):
        if client.socket.getsockname()[1] not in down:
            client.let_in()
            client.wait_for_hangup()

    with ScriptedServer(serve) as first, ScriptedServer(serve) as second:
        down.add(first.port)
        conninfo = among(first.port, second.port)
        resetting = program("connection/failover")
        with resetting.start(libraries.ours, "resetting", conninfo=conninfo, env=ON) as process:

            def reset(*ports):
                down.clear()
                down.update(ports)
                process.stdin.write(b"\n")
                process.stdin.flush()
                return int(process.stdout.readline())

            assert int(process.stdout.readline()) == second.port
            assert reset() == second.port
            assert reset(second.port) == first.port
            assert reset() == first.port
            process.communicate()


def test_a_server_of_the_wrong_kind_keeps_its_place(connect, server, tls_server):
    both = server.port, tls_server.port
    _, after = connect(among(server.port, target_session_attrs="standby"), among(*both))
    assert after.port == str(server.port)


def test_a_role_at_its_limit_does_not_count_against_others(connect, server):
    server.sql("CREATE USER limited CONNECTION LIMIT 0")
    try:
        with ScriptedServer(lambda client: (client.let_in(), client.wait_for_hangup())) as spare:
            both = server.port, spare.port
            limited = among(*both, user="limited")
            connect(
                limited, among(*both), limited, among(*both, user="limited", dbname="template1")
            )
    finally:
        server.sql("DROP USER limited")
    first, second = both
    assert [event["port"] for event in connect.events()] == [*both, first, second, *both]


@pytest.fixture
def with_own_timeout(program, libraries):
    @contextlib.contextmanager
    def start(*arguments):
        driver = program("connection/failover")
        with driver.start(libraries.ours, "with_own_timeout", *arguments, env=ON) as process:

            def connect(conninfo):
                process.stdin.write(f"{conninfo}\n".encode())
                process.stdin.flush()
                return process.stdout.readline().decode().strip()

            yield connect

    return start


def test_an_abandoned_address_gets_a_short_time_until_it_answers(with_own_timeout):
    """Its first answer ends the haste, since there may be no other server."""
    is_silent = True

    def serve(client):
        if not is_silent:
            client.read_startup()
            time.sleep(0.7)
            client.send(wire.greeting())
        client.wait_for_hangup()

    with ScriptedServer(serve) as peer, with_own_timeout(1000) as connect:
        conninfo = among(peer.port, hostaddr="127.0.0.1")
        assert [connect(conninfo), connect(conninfo)] == ["abandoned", "early"]
        is_silent = False
        assert connect(conninfo) == str(peer.port)


def test_a_stall_after_the_first_answer_is_cut_short_for_another_address(with_own_timeout, server):
    def stall(client):
        client.read_startup()
        client.wait_for_hangup()

    with ScriptedServer(stall) as peer, with_own_timeout(1000) as connect:
        addresses = [among(port, hostaddr="127.0.0.1") for port in (peer.port, server.port)]
        outcomes = [connect(address) for address in addresses * 2]
    assert outcomes == ["abandoned", str(server.port), "early", str(server.port)]


def test_an_attempt_that_is_left_to_a_garbage_collector(with_own_timeout):
    with black_hole() as dead, with_own_timeout(1000, "keep") as connect:
        conninfo = among(port_of(dead), connect_timeout=1)
        assert [connect(conninfo), connect(conninfo)] == ["abandoned", "early"]


def test_a_polling_connect_times_out_at_every_host_but_the_last(with_own_timeout, server):
    with black_hole() as dead, black_hole() as last, with_own_timeout(1500) as connect:
        assert connect(among(port_of(dead), server.port, connect_timeout=1)) == str(server.port)
        assert connect(among(server.port, port_of(dead), connect_timeout="x")) == str(server.port)
        unfit = among(server.port, port_of(last), target_session_attrs="standby", connect_timeout=1)
        assert connect(unfit) == "abandoned"


@pytest.fixture
def slow_primary():
    """It answers the first packet at once. The first login stalls, and later ones take 0.7 s."""
    is_first = iter([True])

    def serve(client):
        client.read_startup()
        if not next(is_first, False):
            time.sleep(0.7)
            with contextlib.suppress(OSError):
                client.send(wire.greeting())
        client.wait_for_hangup()

    with ScriptedServer(serve) as peer:
        yield peer


def test_a_slow_host_gets_its_time_if_no_other_serves(with_own_timeout, slow_primary, closed_port):
    with with_own_timeout(2000) as connect:
        # Under another name, so that the host keeps its place, as it would ten seconds later.
        assert connect(among(slow_primary.port, hostaddr="127.0.0.1")) == "abandoned"
        assert connect(among(slow_primary.port, closed_port)) == str(slow_primary.port)


def test_a_slow_address_is_not_cut_short_for_one_that_failed_long_ago(
    with_own_timeout, slow_primary, closed_port
):
    slow, other = (among(port, hostaddr="127.0.0.1") for port in (slow_primary.port, closed_port))
    with with_own_timeout(2000) as connect:
        assert [connect(slow), connect(other)] == ["abandoned", "failed"]
        time.sleep(10.2)
        assert connect(slow) == str(slow_primary.port)
