"""OXIPQ_CONNECT_RETRY, in blocking connects and in polling ones."""

import contextlib
import itertools
import threading
import time

import pytest

from support import wire
from support.events import parse_events
from support.replication import promote, standby_of
from support.scripted import ScriptedServer
from support.waiting import wait_until

LONG = {"OXIPQ_CONNECT_RETRY": "1min"}
LOGIN = "user=postgres dbname=postgres"


@pytest.fixture(params=["blocking", "polling", "async"])
def connect(request, logins):
    def connect(*conninfos, **env):
        env = {**LONG, **env, "OXIPQ_ASYNC_CONNECT": int(request.param == "async")}
        how = "blocking" if request.param == "blocking" else "polling"
        return logins.on_ours(*conninfos, how=how, env=env)

    return connect


def at(*ports):
    return f"{LOGIN} host={','.join(['127.0.0.1'] * len(ports))} port={','.join(map(str, ports))}"


def lone(port, target="read-write"):
    """One of a list's addresses, as psycopg 3 passes it."""
    return f"{at(port)} hostaddr=127.0.0.1 target_session_attrs={target}"


def refuse(sqlstate):
    def script(client):
        client.read_startup()
        client.send(wire.error(f"not now: {sqlstate}", "FATAL", C=sqlstate))

    return script


def serve(client):
    client.let_in()
    client.wait_for_hangup()


def in_turn(*scripts):
    """A server that follows one script for each connection, and repeats the last."""
    turns = itertools.chain(scripts, itertools.repeat(scripts[-1]))
    return ScriptedServer(lambda client: next(turns)(client))


@contextlib.contextmanager
def after_failures(log, count, action):
    """Acts once the log shows that many failed attempts."""

    def act():
        wait_until(lambda: log.exists() and log.read_text().count('"failed"') >= count, "failures")
        action()

    thread = threading.Thread(target=act)
    thread.start()
    yield
    thread.join()


def test_causes_that_pass(connect):
    def hang_up(client):
        client.read_startup()

    with contextlib.ExitStack() as stack:
        causes = refuse("57P03"), refuse("53300"), hang_up
        peers = [stack.enter_context(in_turn(cause, serve)) for cause in causes]
        outcomes = connect(*(at(peer.port) for peer in peers))
    assert [(outcome.ok, outcome.error) for outcome in outcomes] == [(1, "")] * 3
    assert [peer.connections for peer in peers] == [2] * 3


def test_a_socket_that_is_not_there_yet(connect, server, home):
    """The first round is over before PQconnectStart returns."""
    name = f".s.PGSQL.{server.port}"
    with after_failures(
        home / "log", 2, lambda: (home / name).symlink_to(server.socket_directory / name)
    ):
        [outcome] = connect(server.conninfo(host=home), OXIPQ_LOG="log")
    assert outcome.ok


def test_a_refused_login_ends_it_at_once(connect, tls_server, closed_port):
    wrong = f"{at(closed_port, tls_server.port)} user=by_scram password=wrong"
    with in_turn(refuse("57P03"), refuse("28000"), serve) as peer:
        outcomes = connect(
            wrong,
            f"{at(tls_server.port)} dbname=absent",
            f"{at(tls_server.port)} keepalives_idle=soon",
            f"{at(tls_server.port)} host=absent.test",
            f"{at(peer.port)} sslmode=disable",
        )
    assert [outcome.ok for outcome in outcomes] == [0] * 5
    assert peer.connections == 2


def test_the_error_shows_the_last_round_only(connect, logins, closed_port, server):
    conninfo = f"{at(closed_port, server.port)} target_session_attrs=standby"
    [once] = logins.compare(conninfo)
    began = time.monotonic()
    [outcome] = connect(conninfo, OXIPQ_CONNECT_RETRY="250ms")
    assert time.monotonic() - began > 0.25
    assert outcome.error == once.error


def test_the_pauses_grow(logins):
    times = []

    def note_the_time(client):
        times.append(time.monotonic())
        refuse("57P03")(client)

    with in_turn(*[note_the_time] * 4, serve) as peer:
        logins.on_ours(at(peer.port), env=LONG)
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert [pause >= 0.05 * 2**n for n, pause in enumerate(pauses)] == [True] * 3


def test_a_ping_does_not_wait(logins, closed_port):
    [outcome] = logins.on_ours(at(closed_port), how="ping", env=LONG)
    assert outcome.ping == 2


def test_a_fork_during_a_pause(program):
    with in_turn(refuse("57P03"), refuse("57P03"), serve) as peer:
        forking = program("connection/failover")
        run = forking.on_ours("forking_in_a_pause", conninfo=at(peer.port), env=LONG)
    assert run.stdout == "the child connected\n"


def test_a_promotion_is_waited_out(logins, new_cluster, closed_port, home):
    """The processes wait side by side. The last passes one address at a time."""
    with new_cluster() as primary, standby_of(primary, new_cluster) as standby:
        both = f"{at(closed_port, standby.port)} target_session_attrs=read-write"
        cases = [
            ("blocking", [both]),
            ("polling", [both]),
            ("polling", [lone(closed_port), lone(standby.port)]),
        ]
        logs = [home / f"log{number}" for number in range(len(cases))]
        outcomes = []

        def run(how, conninfos, log):
            outcomes.append(logins.on_ours(*conninfos, how=how, env={**LONG, "OXIPQ_LOG": log})[-1])

        threads = [
            threading.Thread(target=run, args=[*case, log])
            for case, log in zip(cases, logs, strict=True)
        ]
        for thread in threads:
            thread.start()
        for log in logs:
            wait_until(
                lambda log=log: log.exists() and log.read_text().count("read-only") >= 2, "a retry"
            )
        promote(standby)
        for thread in threads:
            thread.join()
    assert [(outcome.ok, outcome.port) for outcome in outcomes] == [(1, str(standby.port))] * 3
    events = [
        (event["port"], event["outcome"]) for event in parse_events(logs[0].read_bytes(), "connect")
    ]
    assert events[:3] == [
        (closed_port, "failed"),
        (standby.port, "failed"),
        (closed_port, "failed"),
    ]


def test_a_lone_address_does_not_keep_the_driver_from_a_better_one(logins, closed_port, server):
    rounds = [lone(closed_port), lone(server.port)] * 3
    outcomes = logins.on_ours(*rounds, how="polling", env=LONG)
    assert [outcome.ok for outcome in outcomes] == [0, 1] * 3


def test_prefer_standby_in_two_passes_is_not_held_up(logins, closed_port, server):
    passes = [
        lone(port, target) for target in ("standby", "any") for port in (closed_port, server.port)
    ]
    outcomes = logins.on_ours(*passes * 2, how="polling", env=LONG)
    assert [outcome.ok for outcome in outcomes] == [0, 0, 0, 1] * 2


def test_a_lone_address_with_no_other_is_waited_for(logins):
    """A target hints at a list, until the driver has come back without trying another address."""
    script = refuse("57P03"), refuse("57P03"), serve
    with in_turn(*script) as plain, in_turn(*script) as targeted:
        conninfos = [lone(plain.port, "any"), *[lone(targeted.port, "primary")] * 2]
        outcomes = logins.on_ours(*conninfos, how="polling", env=LONG)
    assert [outcome.ok for outcome in outcomes] == [1, 0, 1]
