"""OXIPQ_REPLY_TIMEOUT ends a wait for a silent server, and nothing else."""

import os
import signal
import socket
import time

import pytest

from support.compiler import scenarios
from support.proxy import Faults, Proxy
from support.timeouts import REPLY, at_once, build

pytestmark = pytest.mark.no_valgrind("the limit would leave it no time")


@pytest.mark.parametrize("scenario", ["fires", "never_fires"])
def test_every_channel(program, server, gss_server, ticket, scenario):
    channels = [
        server.conninfo(gssencmode="disable"),
        server.conninfo(host=server.socket_directory),
        gss_server.conninfo(gssencmode="disable", sslmode="require"),
        gss_server.conninfo(gssencmode="require"),
    ]
    cases = build(program, scenario, "cases")
    cases.on_ours(scenario, *channels, conninfo=channels[0], env=ticket | REPLY)


class NarrowProxy(Proxy):
    """Has little room, so that what it has not passed on waits in the client's kernel."""

    def serve(self, client):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        super().serve(client)


def test_a_slow_network(program, tls_server):
    cases = build(program, "slow_network")

    def run(scenario, **faults):
        with NarrowProxy(tls_server.port, **faults) as proxy:
            cases.on_ours(scenario, conninfo=proxy.conninfo(sslmode="require"), env=REPLY)

    at_once(
        lambda: run("slow_download", to_client=Faults(chunk=400, delay=0.09)),
        lambda: run("slow_upload", to_server=Faults(chunk=2000, delay=0.02)),
    )


def test_the_host_process(program, server):
    cases = build(program, "host_process")

    def run(scenario):
        return lambda: cases.on_ours(scenario, conninfo=server.conninfo(), env=REPLY)

    at_once(*map(run, scenarios("faults/timeouts/host_process")))


def test_dlclose_leaves_the_thread_its_code(program, server):
    unload = program("faults/unload_watched")
    assert unload.on_ours(conninfo=server.conninfo(), env=REPLY).stdout == "stays\n"


def test_psql(tool, libraries, server):
    with tool("psql").start(libraries.ours, "-XAt", server.conninfo(), env=REPLY) as psql:
        psql.stdin.write(b"SELECT pg_backend_pid();\n")
        psql.stdin.flush()
        backend = int(psql.stdout.readline())
        os.kill(backend, signal.SIGSTOP)
        try:
            start = time.monotonic()
            _, errors = psql.communicate(b"SELECT 1;", timeout=10)
            waited = time.monotonic() - start
        finally:
            os.kill(backend, signal.SIGCONT)
    assert b"OXIPQ_REPLY_TIMEOUT" in errors
    assert errors.endswith(b"connection to server was lost\n")
    assert psql.returncode == 2
    assert 1 <= waited < 5
