"""Queries, COPY, notices and events, on a real server."""

import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("queries/queries", but=["worse_arguments"]))
def test_queries(program, server, scenario):
    program("queries/queries").compare(scenario, conninfo=server.conninfo())


def test_arguments_that_crash_stock_give_an_error(program, server):
    program("queries/queries").on_ours("worse_arguments", conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("queries/copy", but=["rows_after_half_a_line"]))
def test_copy(program, server, scenario):
    program("queries/copy").compare(scenario, conninfo=server.conninfo())


def test_a_copy_left_inside_a_large_row(program, server):
    abandoning = program("queries/copy_abandoned", "support/intercept/socket")
    abandoning.compare(conninfo=server.conninfo())


def test_the_line_and_row_calls_of_copy_can_be_mixed(program, server):
    program("queries/copy").on_ours("rows_after_half_a_line", conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("queries/notices"))
def test_notices(program, server, scenario):
    program("queries/notices").compare(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize("scenario", scenarios("queries/events"))
def test_events(program, server, scenario):
    program("queries/events").compare(scenario, conninfo=server.conninfo())


def test_a_reset_in_any_state_leaves_nothing_behind(program, server):
    program("queries/interrupted").compare(
        "reset_leaves_nothing_behind", conninfo=server.conninfo()
    )


def test_the_end_of_the_stream_in_any_state(program, server):
    conninfo = server.conninfo(host=server.socket_directory)
    program("queries/interrupted").on_ours(
        "the_end_of_the_stream_ends_everything", conninfo=conninfo
    )
