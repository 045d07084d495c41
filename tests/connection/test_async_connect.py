"""OXIPQ_ASYNC_CONNECT=1 as a guest in the process: forks, descriptors and memory."""

import pytest

from support.black_hole import black_hole

pytestmark = pytest.mark.no_valgrind("children inherit blocks, and it limits descriptors")

ASYNC = {"env": {"OXIPQ_ASYNC_CONNECT": 1}, "timeout": 20}
PLAIN = {"sslmode": "disable", "gssencmode": "disable"}
CONNECTED = "the child connected\n"


@pytest.fixture
def with_test_names(program):
    return program("connection/async_connect_process", "support/intercept/resolver")


@pytest.mark.parametrize("parent", ["connect", "finish", "exit"])
def test_a_fork_before_the_first_poll(program, server, parent):
    conninfo = server.conninfo(host="localhost", connect_timeout=2)
    forking = program("connection/async_connect_process")
    run = forking.on_ours("across_a_fork", 0, parent, conninfo=conninfo, **ASYNC)
    assert run.stdout == CONNECTED, run.stderr


@pytest.mark.parametrize("parent", ["connect", "finish", "exit"])
def test_a_fork_during_a_lookup(with_test_names, server, parent):
    conninfo = server.conninfo(host="slow-1.test")
    run = with_test_names.on_ours("across_a_fork", 1, parent, conninfo=conninfo, **ASYNC)
    assert run.stdout == CONNECTED, run.stderr


def test_a_fork_after_the_socket_is_open(with_test_names, server):
    conninfo = server.conninfo(connect_timeout=5)
    run = with_test_names.on_ours("across_a_fork", 1, "finish", conninfo=conninfo, **ASYNC)
    assert run.stdout == CONNECTED, run.stderr


def test_both_sides_of_a_fork_time_out(with_test_names):
    conninfo = "host=silent.test connect_timeout=1"
    with_test_names.on_ours("timing_out_across_a_fork", conninfo=conninfo, **ASYNC)


@pytest.fixture(scope="module")
def roomy_server(new_cluster):
    with new_cluster(settings={"max_connections": "420"}) as cluster:
        yield cluster


def test_200_connects_with_512_descriptors(program, roomy_server):
    conninfo = roomy_server.conninfo(connect_timeout=15, **PLAIN)
    crowd = program("connection/async_connect_process")
    run = crowd.on_ours("many_at_once", "localhost", conninfo=conninfo, **ASYNC)
    print(run.stdout)
    descriptors, megabytes = map(int, run.stdout.split())
    # Each connect takes two, and they share one more.
    assert descriptors < 450
    # Each helper thread that runs beside another costs a malloc arena of 64 MB.
    assert megabytes < 250


@pytest.mark.parametrize("host", ["127.0.0.1", "quick-%d.test", "slow-%d.test"])
def test_200_connects_to_other_hosts(with_test_names, roomy_server, host):
    """One after the other, the slow names would take a minute."""
    conninfo = roomy_server.conninfo(connect_timeout=15, **PLAIN)
    print(with_test_names.on_ours("many_at_once", host, conninfo=conninfo, **ASYNC).stdout)


def test_a_lookup_behind_one_that_never_ends(with_test_names, server):
    conninfo = server.conninfo(host="loopback.test")
    with_test_names.on_ours("behind_a_silent_lookup", conninfo=conninfo, **ASYNC)


@pytest.mark.parametrize(("threads", "connects"), [(20, 100), (1, 2), (0, 2)])
def test_a_limit_on_threads(program, roomy_server, threads, connects):
    conninfo = roomy_server.conninfo(connect_timeout=15, **PLAIN)
    limited = program("connection/thread_limit", "support/intercept/resolver")
    limited.on_ours("polling", threads, connects, conninfo=conninfo, **ASYNC)


def test_with_no_thread_to_be_had(program, server):
    limited = program("connection/thread_limit", "support/intercept/resolver")
    limited.on_ours("blocking", conninfo=server.conninfo(), **ASYNC)
    with black_hole() as dead:
        conninfo = server.conninfo(port=dead.getsockname()[1], connect_timeout=1)
        limited.on_ours("timing_out", conninfo=conninfo, **ASYNC)


def test_each_allocation_may_fail(program, server):
    conninfo = server.conninfo(host="loopback.test", connect_timeout=15, **PLAIN)
    sweep = program(
        "connection/async_connect_allocations",
        "support/intercept/heap",
        "support/intercept/resolver",
    )
    print(sweep.on_ours(conninfo=conninfo, **ASYNC).stdout)
