"""A connection that a fork has copied: see docs/faults.md."""

import json
from collections import Counter

import pytest

from support.project import require_command

pytestmark = pytest.mark.no_valgrind("the children end without freeing")

PROGRAM = "faults/forks"
ALL_ON = {
    "OXIPQ_BUSY_POLL": "100us",
    "OXIPQ_LOG": "/dev/null",
    "OXIPQ_PIPELINE_BEGIN": 1,
    "OXIPQ_REPLY_TIMEOUT": "1min",
}
SETTINGS = pytest.mark.parametrize("env", [{}, ALL_ON], ids=["default", "all on"])
SCENARIOS = pytest.mark.parametrize(
    "scenario",
    [
        "child_leaves_a_command",
        "child_finishes_the_command",
        "loser_leaves_the_winner_alone",
        "both_at_once",
        "child_begins_another_copy",
        "child_moves_no_byte",
    ],
)


@SETTINGS
@SCENARIOS
def test_in_the_clear(program, server, scenario, env):
    program(PROGRAM).on_ours(scenario, conninfo=server.conninfo(), env=env)


@SCENARIOS
def test_under_tls(program, tls_server, scenario):
    program(PROGRAM).on_ours(scenario, conninfo=tls_server.conninfo(sslmode="require"))


@SETTINGS
@pytest.mark.parametrize("scenario", ["take_turns", "take_turns_in_a_copy"])
def test_processes_take_turns_as_on_stock(program, server, scenario, env):
    program(PROGRAM).compare(scenario, conninfo=server.conninfo(), env=env)


def test_encryption_allows_no_turns(program, gss_server, ticket):
    for options in [{"gssencmode": "require"}, {"gssencmode": "disable", "sslmode": "require"}]:
        conninfo = gss_server.conninfo(**options)
        program(PROGRAM).on_ours("take_turns_encrypted", conninfo=conninfo, env=ticket)


def test_a_child_that_reads_a_part_of_a_record(program, gss_server, ticket):
    for options in [{"gssencmode": "require"}, {"gssencmode": "disable", "sslmode": "require"}]:
        program("faults/fork_in_a_record", "support/intercept/socket").on_ours(
            "child_reads_a_part", conninfo=gss_server.conninfo(**options), env=ticket
        )


def test_a_child_with_its_parents_pid(program, server, home):
    program(PROGRAM).on_ours(
        "same_pid", conninfo=server.conninfo(), env={"OXIPQ_LOG": home / "log"}
    )
    lines = map(json.loads, (home / "log").read_text().splitlines())
    forks = [(line["pid"], line["parent_pid"]) for line in lines if line["event"] == "fork"]
    assert forks == [(1, 1)]


@pytest.mark.parametrize("env", [{}, {"OXIPQ_LOG": "/dev/null"}], ids=["default", "log"])
def test_a_query_makes_no_system_call_for_it(program, server, home, env):
    def calls(queries):
        strace = [require_command("strace"), "-o", home / "calls"]
        conninfo = server.conninfo()
        program(PROGRAM).on_ours("queries", queries, conninfo=conninfo, env=env, under=strace)
        return Counter(line.split("(")[0] for line in (home / "calls").read_text().splitlines())

    added = calls(110) - calls(10)
    assert {name: count for name, count in added.items() if count > 10} == dict.fromkeys(
        ["sendto", "poll", "recvfrom"], 100
    )
