"""Whatever the host process does around the library, it goes on running."""

import socket

import pytest

from support.compiler import scenarios
from support.memcheck import BULK, marking_bulk
from support.tls import PASSWORD, write_files

CALLBACKS = scenarios("faults/callbacks.cpp")
ANY_CHANNEL = pytest.mark.parametrize("sslmode", ["disable", "verify-full"])


@pytest.fixture
def login(tls_server, pki, home):
    """A login that fills both the SCRAM cache and, unless it is disabled, the TLS caches."""
    write_files(home, {"root.crt": pki.root.pem})

    def login(sslmode, **options):
        usual = {"user": "by_scram", "password": PASSWORD, "sslrootcert": "root.crt"}
        return tls_server.conninfo(sslmode=sslmode, gssencmode="disable", **usual | options)

    return login


@pytest.fixture
def interruptions(program):
    return program("faults/interruptions", "faults/tour")


@pytest.fixture
def process(program):
    return program("faults/process", "faults/tour")


@ANY_CHANNEL
def test_every_system_call_is_interrupted(interruptions, login, sslmode):
    interruptions.on_ours("every_call_fails_once", conninfo=login(sslmode))


@pytest.mark.no_valgrind("the signals would leave it no time")
@ANY_CHANNEL
def test_signals_during_every_wait(interruptions, login, sslmode):
    interruptions.on_ours("a_storm_of_signals", conninfo=login(sslmode))


@pytest.mark.no_valgrind("the signals would leave it no time")
def test_signals_do_not_extend_connect_timeout(interruptions, login):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        conninfo = login("disable", port=silent.getsockname()[1], connect_timeout=1)
        interruptions.on_ours("signals_do_not_extend_a_timeout", conninfo=conninfo, timeout=20)


@ANY_CHANNEL
def test_pthread_cancel_at_every_system_call(interruptions, login, pytestconfig, sslmode):
    stride = 11 if pytestconfig.option.valgrind else 1
    interruptions.on_ours("cancelled_at_each_call", stride, conninfo=login(sslmode), timeout=180)


@ANY_CHANNEL
@pytest.mark.parametrize("scenario", marking_bulk(["closed_peer", "many_threads"], "many_threads"))
def test_process(process, login, scenario, sslmode):
    process.on_ours(scenario, conninfo=login(sslmode))


@pytest.mark.no_valgrind("it keeps descriptors for itself")
@pytest.mark.parametrize("async_connect", [0, 1])
@ANY_CHANNEL
@pytest.mark.parametrize("scenario", ["high_descriptors", "no_descriptors_left"])
def test_descriptors(process, login, scenario, sslmode, async_connect):
    process.on_ours(scenario, conninfo=login(sslmode), env={"OXIPQ_ASYNC_CONNECT": async_connect})


@pytest.mark.no_valgrind("each child leaks what the other thread held")
def test_fork_while_another_thread_is_connecting(process, login):
    process.on_ours("fork_while_connecting", conninfo=login("verify-full"))


@pytest.mark.parametrize(
    "way", ["throw", pytest.param("longjmp", marks=pytest.mark.no_valgrind("a jump frees nothing"))]
)
@pytest.mark.parametrize("scenario", [name for name in CALLBACKS if name.startswith("leave")])
def test_a_callback_that_does_not_return(program, server, scenario, way):
    program("faults/callbacks.cpp").on_ours(scenario, way, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", [name for name in CALLBACKS if not name.startswith("leave")])
def test_a_callback_that_uses_its_connection(program, server, scenario):
    program("faults/callbacks.cpp").on_ours(scenario, conninfo=server.conninfo())


@pytest.mark.no_valgrind("it has a malloc of its own")
@pytest.mark.parametrize(("sslmode", "fate"), [("disable", "unloaded"), ("verify-full", "stays")])
def test_repeated_dlopen_and_dlclose(program, login, sslmode, fate):
    unload = program("faults/unload", "support/intercept/heap")
    assert unload.on_ours(conninfo=login(sslmode)).stdout == f"{fate}\n"


@BULK
@pytest.mark.parametrize(("sslmode", "operations"), [("disable", 10**6), ("verify-full", 10**5)])
def test_a_soak_leaves_memory_and_descriptors_flat(program, login, sslmode, operations):
    soak = program("faults/soak", "faults/tour", "support/intercept/heap")
    soak.on_ours(operations, conninfo=login(sslmode), timeout=300)
