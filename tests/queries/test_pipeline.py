"""Pipeline mode against a real server."""

import pytest

from support.compiler import scenarios
from support.memcheck import BULK, REPEAT
from support.program import assert_same_text
from support.proxy import Faults, Proxy
from support.suites import pipeline_suite


@pipeline_suite
def test_suite(program, server, source, scenario):
    program(source).compare(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("queries/pipeline"))
def test_untraced(program, server, scenario):
    env = {"TEST_UNTRACED": 1}
    run = program("queries/pipeline").compare(scenario, conninfo=server.conninfo(), env=env)
    assert "ReadyForQuery" not in run.stdout


@REPEAT
@pipeline_suite
def test_suite_on_a_unix_socket_with_protocol_3_2(program, server, source, scenario):
    version = None if scenario == "protocol_version" else "3.2"
    conninfo = server.conninfo(host=server.socket_directory, max_protocol_version=version)
    program(source).compare(scenario, conninfo=conninfo)


@pytest.mark.parametrize("scenario", ["pipeline_abort", "prepared", "singlerow"])
def test_results_that_arrive_byte_by_byte(program, server, scenario):
    with Proxy(server.port, to_client=Faults(chunk=1)) as proxy:
        program("queries/pipeline").compare(scenario, conninfo=proxy.conninfo())


@BULK
@pytest.mark.parametrize("size", [2_001, 70_001, 12_500_001])
@pytest.mark.parametrize("scenario", ["echo_blocking", "echo_nonblocking"])
def test_50_megabytes_each_way(program, server, scenario, size):
    program("queries/pipeline_limits").on_ours(scenario, size, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", ["killed_then_waiting", "killed_then_polling"])
def test_a_killed_backend_gives_what_had_arrived(program, server, scenario):
    limits = program("queries/pipeline_limits")
    ours = limits.on_ours(scenario, conninfo=server.conninfo())
    stock = limits.on_stock("killed_then_waiting", conninfo=server.conninfo())
    assert_same_text(stock.stdout, ours.stdout)
