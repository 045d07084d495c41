"""The programs in examples/, and `make demo`."""

import re

import pytest

from support.project import make
from support.proxy import Faults, Proxy

DEMO_ROW = re.compile(r"^(\S.*?) +[\d.]+ ms +[\d.]+ ms +(\d+)$", re.MULTILINE)


@pytest.fixture
def event_loop(program):
    return program("../examples/event_loop.c")


@pytest.mark.parametrize("own_server", [True, False], ids=["throwaway", "DSN"])
def test_demo_counts_the_logins_and_the_writes(pytestconfig, server, own_server):
    dsn = "" if own_server else server.conninfo()
    output = make(
        "demo", f"PROFILE={pytestconfig.option.profile}", "REQUESTS=10", "QUERIES=300", f"DSN={dsn}"
    )
    assert ("Started PostgreSQL" in output) == own_server
    assert DEMO_ROW.findall(output) == [
        ("no setting", "10"),
        ("with the settings", "1"),
        ("one at a time", "300"),
        ("PQpipelineSync", "300"),
        ("PQsendPipelineSync", "3"),
    ]


def test_event_loop_keeps_errors_apart(event_loop, server):
    queries = ["SELECT 1", "SELECT 1 / 0", "SET work_mem = '1MB'", "SELECT 4"]
    run = event_loop.compare(*queries, env={"DSN": server.conninfo()})
    assert run.stdout == "1: 1\n2: ERROR:  division by zero\n3: PGRES_COMMAND_OK\n4: 4\n"


def test_event_loop_with_both_directions_full(event_loop, server):
    queries = [f"SELECT {n}, repeat('{'x' * 2000}', 10)" for n in range(1, 601)]
    run = event_loop.compare(*queries, env={"DSN": server.conninfo(host=server.socket_directory)})
    assert run.stdout.splitlines() == [f"{n}: {n}" for n in range(1, 601)]


@pytest.mark.parametrize("reset", [False, True])
def test_event_loop_ends_when_the_connection_is_lost(event_loop, server, reset):
    with Proxy(server.port, to_client=Faults(cut_after=5000, reset=reset)) as proxy:
        run = event_loop.on_ours(*["SELECT 1"] * 600, env={"DSN": proxy.conninfo()}, check=False)
    assert run.status == 1
    assert "server closed the connection unexpectedly" in run.stderr
