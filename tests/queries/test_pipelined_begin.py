"""OXIPQ_PIPELINE_BEGIN: see docs/tuning.md. The random walk covers it too."""

import pytest

from support import wire
from support.proxy import Faults, Proxy
from support.reordering import ReorderingPeer

PROGRAM = "queries/pipelined_begin"
ON = {"OXIPQ_PIPELINE_BEGIN": 1}
# The settings that listen to the queue.
ALL = {**ON, "OXIPQ_LOG": "/dev/null", "OXIPQ_REPLY_TIMEOUT": "30s"}
BEHIND_PEERS = "queries/begin_behind_peers"


@pytest.fixture(scope="module")
def standby(new_cluster):
    with new_cluster(files={"standby.signal": ""}) as cluster:
        yield cluster


def test_begin_is_not_waited_for(program, server):
    program(PROGRAM).on_ours("not_waited_for", conninfo=server.conninfo(), env=ON, timeout=20)


@pytest.mark.parametrize(
    "scenario",
    [
        "whatever_comes_next",
        "event_loops",
        "lost_connection_shows_at_begin",
        "abandoned_begin",
        "deferrable_by_default",
        "slow_upload",
        "replication_connection",
    ],
)
def test_the_caller_sees_what_stock_gives(program, server, scenario):
    program(PROGRAM).compare(scenario, conninfo=server.conninfo(), env=ALL)


def verdict(program, server, conninfo):
    server.fresh_database("peers")
    server.sql("CREATE TABLE undone (n int)", dbname="peers")
    run = program(BEHIND_PEERS).on_ours("transactions", conninfo=conninfo(dbname="peers"), env=ON)
    assert server.sql("SELECT count(*) FROM undone", dbname="peers") == "0"
    return run.stdout.split()[-1]


def test_it_is_on_for_a_direct_connection(program, server, new_cluster, debian):
    with new_cluster(debian) as older:
        for cluster in server, older:
            assert verdict(program, cluster, cluster.conninfo) == "on"
            arguments = {"conninfo": cluster.conninfo(), "env": ON}
            run = program(BEHIND_PEERS).on_ours("pipeline_in_an_event_loop", **arguments)
            assert run.stdout.split() == ["on", "on"]


def test_it_is_off_where_a_query_can_overtake(program, server):
    with ReorderingPeer(server.port) as peer:
        assert verdict(program, server, peer.conninfo) == "off"


def test_it_is_off_for_a_peer_that_leaves_a_parameter_out(program, server):
    with Proxy(server.port, to_client=Faults(replace=(b"in_hot_", b"in_not_"))) as proxy:
        assert verdict(program, server, proxy.conninfo) == "off"


def test_replies_that_arrive_byte_by_byte(program, server):
    with Proxy(server.port, to_client=Faults(chunk=1)) as proxy:
        program(PROGRAM).compare("whatever_comes_next", conninfo=proxy.conninfo(), env=ON)


def test_a_standby_refuses_at_once(program, standby):
    program(PROGRAM).compare("refused_by_a_standby", conninfo=standby.conninfo(), env=ON)


@pytest.mark.parametrize("scenario", ["failure_outside_a_pipeline", "failure_before_a_pipeline"])
@pytest.mark.parametrize(
    ("begin", "sqlstate", "env"),
    [
        ("BEGIN READ WRITE", "0A000", ON),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "0A000", ALL),
        ("BEGIN READ ONLY", "42601", ALL),
    ],
)
def test_nothing_runs_after_a_failed_begin(program, standby, scenario, begin, sqlstate, env):
    """The proxy passes the standby off as a primary, and spoils one BEGIN's syntax."""
    truth, lie = (wire.message("S", b"in_hot_standby\0" + is_on) for is_on in (b"on\0", b"off\0"))
    faults = {
        "to_client": Faults(replace=(truth, lie)),
        "to_server": Faults(replace=(b"READ ONLY", b"READ ONCE")),
    }
    start = standby.log.stat().st_size
    with Proxy(standby.port, **faults) as proxy:
        program(PROGRAM).on_ours(scenario, begin, sqlstate, conninfo=proxy.conninfo(), env=env)
    log = standby.log.read_text()[start:]
    assert 'parameter "ran.later"' in log
    assert 'parameter "ran.outside"' not in log
