"""Queries, COPY, notices and events, on a real server."""

import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("queries", but=["worse_arguments"]))
def test_queries(program, server, scenario):
    program("queries").compare(scenario, conninfo=server.conninfo())


def test_arguments_that_crash_stock_give_an_error(program, server):
    program("queries").on_ours("worse_arguments", conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("copy"))
def test_copy(program, server, scenario):
    program("copy").compare(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("notices"))
def test_notices(program, server, scenario):
    program("notices").compare(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("events"))
def test_events(program, server, scenario):
    program("events").compare(scenario, conninfo=server.conninfo())
