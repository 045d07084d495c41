"""The timeouts' thread: after a fork, on emulated kernels, and with many connections."""

import platform

import pytest

from support.compiler import scenarios
from support.gvisor import under_gvisor
from support.project import require_command
from support.timeouts import at_once, build, each_at_once

pytestmark = pytest.mark.no_valgrind("the limit would leave it no time")


def test_children(program, server, tls_server):
    children = build(program, "children")
    names = set(scenarios("faults/timeouts/children")) - {"no_thread_for_the_cancel"}
    channels = server.conninfo(), tls_server.conninfo(sslmode="require")
    each_at_once(
        lambda case: children.on_ours(case[0], conninfo=case[1]),
        *((name, conninfo) for name in names for conninfo in channels),
    )


def test_under_qemu_user(program, tls_server):
    emulated = build(program, "emulated", "silent_server")
    under = [require_command(f"qemu-{platform.machine()}")]
    conninfo = tls_server.conninfo(sslmode="require", gssencmode="disable")
    each_at_once(
        lambda scenario: emulated.on_ours(scenario, conninfo=conninfo, under=under),
        *scenarios("faults/timeouts/emulated"),
    )


def test_under_gvisor(program, tls_server, home):
    emulated = build(program, "emulated", "silent_server")
    conninfo = tls_server.conninfo(sslmode="require", gssencmode="disable")

    def run(scenario, network):
        emulated.on_ours(scenario, conninfo=conninfo, under=under_gvisor(home, network))

    at_once(lambda: run("with_own_server", "none"), lambda: run("with_postgresql", "host"))


@pytest.mark.parametrize(
    ("scenario", "count"), [("none_falls_due", 10_000), ("all_fall_due", 1000)]
)
def test_many_connections(program, scenario, count):
    print(build(program, "many", "silent_server").on_ours(scenario, count, timeout=180).stdout)
