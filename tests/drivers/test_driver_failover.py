"""Unmodified drivers and their pools, under steady writes, through the loss of a primary."""

import collections
import concurrent.futures
import contextlib
import re
import signal
import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from pooler import pgbouncer, pgpool
from support import wire
from support.black_hole import black_hole
from support.events import parse_events
from support.project import output_of, require_command
from support.replication import frozen, promote, set_read_only, standby_of
from support.scripted import ScriptedServer
from support.tls import PASSWORD
from support.waiting import wait_until
from tuning import TUNED

PROGRAMS = Path(__file__).parent / "programs"
SETTINGS = {"OXIPQ_FAILOVER": 1, "OXIPQ_CONNECT_RETRY": "10s", "OXIPQ_REPLY_TIMEOUT": "1s"}
SCHEMA = """
CREATE TABLE written (writer text, n int, port int DEFAULT inet_server_port());
CREATE FUNCTION write(text, int) RETURNS int LANGUAGE sql
    AS 'INSERT INTO written VALUES ($1, $2) RETURNING port'
"""

Report = collections.namedtuple("Report", "outcome number time detail")


class Writer:
    def __init__(self, process):
        self.process, self.reports = process, []
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        for line in self.process.stdout:
            outcome, number, when, detail = line.decode().strip().split(" ", 3)
            self.reports.append(Report(outcome, int(number), float(when), detail))

    def done_at(self, server):
        assert self.process.poll() is None, self.process.stderr.read().decode()
        return [r for r in self.reports if (r.outcome, r.detail) == ("done", str(server.port))]


def hosts(*ports):
    return {
        "PGHOST": ",".join(["127.0.0.1"] * len(ports)),
        "PGPORT": ",".join(map(str, ports)),
        "PGUSER": "postgres",
        "PGDATABASE": "postgres",
        "PGCONNECT_TIMEOUT": 2,
    }


@pytest.fixture
def start_writers(driver, libraries, built):
    """Starts the drivers side by side. Those that poll also run with the async connect."""
    python = built / "venv/bin/python", PROGRAMS / "failover.py"
    ruby = require_command("/usr/bin/ruby"), PROGRAMS / "failover.rb"
    commands = {
        "psycopg2": (*python, "psycopg2"),
        "sqlalchemy": (*python, "sqlalchemy"),
        "sqlalchemy-async": (*python, "sqlalchemy"),
        "activerecord": ruby,
        "activerecord-async": ruby,
        "pdo": (require_command("php"), PROGRAMS / "failover.php"),
    }

    def start_writers(stack, env):
        writers = {}
        for name, (executable, *arguments) in commands.items():
            own = {**SETTINGS, **env, "OXIPQ_ASYNC_CONNECT": int(name.endswith("-async"))}
            start = driver(executable, libraries.ours).start
            writers[name] = Writer(
                stack.enter_context(start(libraries.ours, *arguments, name, env=own))
            )
        return writers

    return start_writers


def wait_for_writes(writers, server):
    for name, writer in writers.items():
        wait_until(lambda writer=writer: len(writer.done_at(server)) >= 3, f"{name}'s writes")


def rows_made_by(server):
    rows = server.sql(
        f"SELECT writer, n FROM written WHERE port = {server.port}", dbname="fresh"
    ).split()
    return [(writer, int(n)) for writer, n in (row.split("|") for row in rows)]


@contextlib.contextmanager
def crash(primary):
    primary.stop(signal.SIGQUIT)
    yield
    primary.start()


@contextlib.contextmanager
def demotion(primary):
    set_read_only(primary)
    yield


def port_in(conninfo):
    return int(re.search(r"port='(\d+)'", conninfo)[1])


def behind_pgbouncer(stack, server):
    """It logs clients in with the parameters that it saw first, so it is given a first client."""
    as_it_is = SimpleNamespace(port=server.port, fresh_database=lambda: None)
    pooler = pgbouncer(require_command("pgbouncer"), as_it_is, pool_mode="session")
    conninfo = stack.enter_context(pooler)
    output_of(server.installation.tool("psql"), "-Xc", "SELECT", conninfo)
    return port_in(conninfo)


@pytest.mark.parametrize(
    ("fault", "way"),
    [
        (crash, "direct"),
        (frozen, "direct"),
        (demotion, "direct"),
        (demotion, "tuned"),
        (demotion, "pgbouncer"),
    ],
)
def test_writes_go_on(start_writers, new_cluster, fault, way):
    with new_cluster() as primary:
        primary.fresh_database()
        primary.sql(SCHEMA, dbname="fresh")
        with standby_of(primary, new_cluster) as standby, contextlib.ExitStack() as stack:
            env = {**hosts(primary.port, standby.port), "PGDATABASE": "fresh"}
            if way == "pgbouncer":
                env = hosts(behind_pgbouncer(stack, primary), behind_pgbouncer(stack, standby))
                env |= {"PGDATABASE": "pooled", "PGPASSWORD": PASSWORD}
            if way == "tuned":
                env |= TUNED
            writers = start_writers(stack, {**env, "PGTARGETSESSIONATTRS": "read-write"})
            wait_for_writes(writers, primary)
            with fault(primary):
                # The drivers must also get through a time with no primary.
                time.sleep(0.5)
                promoted = time.monotonic()
                promote(standby)
                wait_for_writes(writers, standby)
                stack.close()
            rows = {server: rows_made_by(server) for server in (primary, standby)}

    applied = collections.Counter(rows[primary] + rows[standby])
    assert max(applied.values()) == 1
    for name, writer in writers.items():
        writer.reader.join()
        done = [report for report in writer.reports if report.outcome == "done"]
        failed = [report for report in writer.reports if report.outcome == "failed"]
        delay = next(r.time for r in done if r.detail == str(standby.port)) - promoted
        print(
            f"{name}: {delay:.1f} s, {len(failed)} failed", *(r.detail for r in failed), sep="\n  "
        )
        assert delay < 5, name
        assert all(applied[name, report.number] for report in done), name
        if fault is demotion:
            # Only a timeout, on a busy machine, may leave the outcome of a write unknown.
            refused = [report for report in failed if "REPLY_TIMEOUT" not in report.detail]
            assert not any(applied[name, report.number] for report in refused), name


def test_a_first_host_that_drops_packets_costs_each_process_one_timeout(
    driver, libraries, built, server
):
    """Each program times out by itself. It prints how long each of its connects took."""
    python = """
import psycopg, time
for _ in range(3):
    start = time.monotonic()
    psycopg.connect().close()
    print(time.monotonic() - start)
"""
    ruby = """
GC.disable
options = {host: ENV["PGHOST"], port: ENV["PGPORT"], connect_timeout: 2}
3.times do
  start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  begin
    PG.connect(options).close
    puts Process.clock_gettime(Process::CLOCK_MONOTONIC) - start
  rescue PG::ConnectionBad
    puts "inf"
  end
end
"""
    programs = [
        (built / "venv/bin/python", ["-c", python], 0),
        (require_command("/usr/bin/ruby"), ["-rpg", "-e", ruby], 0),
        (require_command("/usr/bin/ruby"), ["-rpg", "-e", ruby], 1),
    ]
    with black_hole() as dead, contextlib.ExitStack() as stack:
        env = {**hosts(dead.getsockname()[1], server.port), "OXIPQ_FAILOVER": 1}
        processes = [
            stack.enter_context(
                driver(executable, libraries.ours).start(
                    libraries.ours, *arguments, env={**env, "OXIPQ_ASYNC_CONNECT": is_async}
                )
            )
            for executable, arguments, is_async in programs
        ]
        psycopg, plain_ruby, async_ruby = (
            [float(line) for line in process.communicate(timeout=60)[0].split()]
            for process in processes
        )
    for first, *later in psycopg, plain_ruby, async_ruby:
        # ruby-pg gives up on all hosts at its own timeout, unless ours comes first.
        assert 1.5 < first < 10
        assert [seconds < 1.5 for seconds in later] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "is_first_slow"),
    [
        ("host=HOSTS, port=PORTS, target_session_attrs='read-write'", False),
        ("f'host={HOSTS} port={PORTS}'", False),
        # Nothing hints at a list, so the first connect waits until psycopg's own timeout.
        ("host=HOSTS, port=PORTS", True),
    ],
)
def test_retries_do_not_keep_psycopg_from_its_next_address(
    driver, libraries, built, server, closed_port, arguments, is_first_slow
):
    code = f"""
import psycopg, time
HOSTS, PORTS = "127.0.0.1,127.0.0.1", "{closed_port},{server.port}"
for _ in range(2):
    start = time.monotonic()
    psycopg.connect({arguments}).close()
    print(time.monotonic() - start)
"""
    env = {**hosts(closed_port), "OXIPQ_CONNECT_RETRY": "1min"}
    run = driver(built / "venv/bin/python", libraries.ours).on_ours("-c", code, env=env)
    assert [float(line) > 1.5 for line in run.stdout.split()] == [is_first_slow, False]


@pytest.mark.parametrize("language", ["python", "ruby"])
def test_a_driver_waits_for_its_one_server(driver, libraries, built, server, language):
    """psycopg's blocking wait would miss a new descriptor that had the old one's number."""
    executable, *arguments = {
        "python": (built / "venv/bin/python", "-c", "import psycopg; psycopg.connect()"),
        "ruby": (require_command("/usr/bin/ruby"), "-rpg", "-e", "PG.connect(host: '127.0.0.1')"),
    }[language]
    refusals = iter([True, True])

    def start_up(client):
        client.read_startup()
        if next(refusals, False):
            client.send(wire.error("starting up", "FATAL", C="57P03"))
        else:
            client.send(wire.greeting())
            client.wait_for_hangup()

    with ScriptedServer(start_up) as peer:
        env = {**hosts(peer.port), "PGCONNECT_TIMEOUT": 20, "OXIPQ_CONNECT_RETRY": "1min"}
        driver(executable, libraries.ours).on_ours(*arguments, env=env)


def test_a_full_pgbouncer_is_waited_for_and_its_refusal_is_not(logins, server, home):
    env = {"OXIPQ_CONNECT_RETRY": "1min", "OXIPQ_LOG": "log"}
    with (
        pgbouncer(require_command("pgbouncer"), server, max_client_conn=1) as conninfo,
        concurrent.futures.ThreadPoolExecutor() as executor,
    ):
        [refused] = logins.on_ours(f"{conninfo} password=wrong", env=env)
        (home / "log").write_text("")
        with socket.create_connection(("127.0.0.1", port_in(conninfo))) as occupant:
            occupant.sendall(wire.int32(8) + wire.int32(wire.SSL_REQUEST))
            assert occupant.recv(1) == b"N"
            waiting = executor.submit(logins.on_ours, conninfo, env=env)
            wait_until(lambda: (home / "log").read_text().count("08P01") >= 2, "a retry")
        assert waiting.result()[0].ok
    assert "authentication failed" in refused.error


@pytest.mark.parametrize("is_newer", [False, True])
def test_a_pgbouncer_that_has_lost_its_server(
    logins, server, new_cluster, newer_pgbouncer, home, is_newer
):
    """It says so when it needs the server: for the target's query, or to look a user up."""
    executable = newer_pgbouncer if is_newer else require_command("pgbouncer")
    with contextlib.ExitStack() as stack:
        with new_cluster() as lost:
            pooler = pgbouncer(executable, lost, server_login_retry=60, auth_user="postgres")
            conninfo = stack.enter_context(pooler) + " target_session_attrs=read-write"
            assert logins.on_ours(conninfo)[0].ok
        # Its first client waits for the server. The later ones are turned away.
        first = f"{conninfo} connect_timeout=1 oxipq_failover=1"
        wait_until(lambda: "server_login_retry" in logins.on_ours(first)[0].error, "a refusal")
        # The second host has no such database, which ends each connect.
        ports = [port_in(conninfo), server.port]
        both = f"{conninfo} host=127.0.0.1,127.0.0.1 port={ports[0]},{ports[1]}"
        for user, target in ("postgres", "read-write"), ("unlisted", "any"):
            twice = [f"{both} user={user} target_session_attrs={target}"] * 2
            logins.on_ours(*twice, env={"OXIPQ_FAILOVER": 1, "OXIPQ_LOG": user})
            events = parse_events((home / user).read_bytes(), "connect")
            assert [event["port"] for event in events] == [*ports, ports[1]]


def test_pgpool_is_not_mistaken_for_its_standby(program, new_cluster):
    with (
        new_cluster() as primary,
        standby_of(primary, new_cluster) as standby,
        pgpool(primary, standby) as conninfo,
    ):
        conninfo += " target_session_attrs=read-write"
        env = {"OXIPQ_FAILOVER": 1}
        program("connection/demotion").on_ours("read_only_by_choice", conninfo=conninfo, env=env)


def test_a_programs_own_setting_behind_pgbouncer(program, server):
    with pgbouncer(require_command("pgbouncer"), server, pool_mode="transaction") as conninfo:
        conninfo += " target_session_attrs=read-write"
        env = {"OXIPQ_FAILOVER": 1}
        program("connection/demotion").on_ours("read_only_by_choice", conninfo=conninfo, env=env)
