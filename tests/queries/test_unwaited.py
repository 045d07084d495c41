"""Parse, DEALLOCATE and savepoints that are not waited for: see docs/tuning.md."""

import pytest

from support.compiler import scenarios
from support.events import parse_events
from support.proxy import Faults, Proxy
from support.tap import PROBE, Tap

PROGRAM = "queries/unwaited"
FAILURES = "queries/unwaited_failures"
ON = {"OXIPQ_STATEMENT_CACHE": 100, "OXIPQ_PIPELINE_BEGIN": 1}
# The settings that listen to the queue.
ALL = {**ON, "OXIPQ_LOG": "/dev/null", "OXIPQ_REPLY_TIMEOUT": "30s"}


@pytest.fixture(scope="module")
def other_user(server):
    server.sql("CREATE ROLE other LOGIN")
    yield
    server.sql("DROP ROLE other")


@pytest.mark.usefixtures("other_user")
@pytest.mark.parametrize(
    "scenario",
    [
        "a_chain_needs_no_server",
        "texts_are_shared_by_connections_of_one_kind",
        "the_oldest_text_is_forgotten",
        "each_setting_covers_its_own",
        "a_long_run_of_commands",
        "a_child_connects",
        "no_turns_inside_a_transaction",
    ],
)
def test_what_is_waited_for(program, server, scenario):
    program(PROGRAM).on_ours(scenario, conninfo=server.conninfo(), env=ON, timeout=30)


@pytest.mark.parametrize(
    "scenario",
    [
        "a_name_in_use_is_refused_at_once",
        "a_block_that_fails_may_take_a_name",
        "a_text_that_is_invalid_in_a_new_encoding",
        "what_does_not_exist_is_refused_at_once",
        "every_key_word_as_a_name",
        "no_probe_follows_a_pipeline",
        "a_notice_comes_in_its_call",
        "event_loops",
        "a_lost_connection_shows_at_once",
        "processes_take_turns",
    ],
)
def test_the_caller_sees_what_stock_gives(program, server, scenario):
    program(PROGRAM).compare(scenario, conninfo=server.conninfo(), env=ALL)


def test_replies_that_arrive_byte_by_byte(program, server):
    with Proxy(server.port, to_client=Faults(chunk=1)) as proxy:
        program(PROGRAM).compare("drivers_commands", conninfo=proxy.conninfo(), env=ON)


@pytest.mark.parametrize("env", [{}, ON], ids=["off", "on"])
def test_the_server_sees_stocks_bytes(program, server, env):
    with Tap(server.port) as tap:
        conninfo = tap.conninfo(sslmode="disable", gssencmode="disable")
        program(PROGRAM).compare("drivers_commands", conninfo=conninfo, env=env)
    ours, stock = (recording.sent for recording in tap.recordings)
    start_up = int.from_bytes(stock[:4])
    assert ours == stock[:start_up] + (PROBE if env else b"") + stock[start_up:]
    assert ours.count(b"DEALLOCATE") == 3


def test_one_probe_serves_like_connections(program, server):
    with Tap(server.port) as tap:
        conninfo = tap.conninfo(sslmode="disable", gssencmode="disable")
        program(PROGRAM).on_ours("three_requests", conninfo=conninfo, env=ON)
    assert [recording.sent.count(PROBE) for recording in tap.recordings] == [1, 0, 0]


def test_the_server_can_send_its_last_reply(program, server):
    start = server.log.stat().st_size
    conninfo = server.conninfo(host=server.socket_directory)
    program(PROGRAM).on_ours("finish_at_once", conninfo=conninfo, env=ON)
    assert "client" not in server.log.read_text()[start:]


def test_the_pool_keeps_a_backend_that_owes_a_reply(program, server):
    scenario, env = "the_pool_keeps_a_backend_that_owes_a_reply", {**ON, "OXIPQ_POOL": 1}
    program(PROGRAM).on_ours(scenario, conninfo=server.conninfo(), env=env, timeout=30)


def test_the_log_counts_only_the_waits(program, server, home):
    env = {**ON, "OXIPQ_LOG": home / "log"}
    program(PROGRAM).on_ours("drivers_commands", conninfo=server.conninfo(), env=env)
    [close] = parse_events((home / "log").read_bytes(), "close")
    assert (close["commands"], close["round_trips"]) == (15, 6)


@pytest.fixture(scope="module")
def spoiling(server):
    server.fresh_database("unwaited")
    with Proxy(server.port, to_server=Faults(replace=(b"/*spoilt", b"(*spoilt"))) as proxy:
        yield proxy.conninfo(dbname="unwaited")


@pytest.mark.parametrize(("pace", "env"), [("quick", ON), ("slow", ALL)], ids=["quick", "slow"])
@pytest.mark.parametrize("scenario", scenarios(FAILURES))
def test_a_hidden_failure(program, spoiling, scenario, pace, env):
    program(FAILURES).on_ours(scenario, pace, conninfo=spoiling, env=env)


def test_the_log_blames_the_command_that_got_the_error(program, spoiling, home):
    env = {**ON, "OXIPQ_LOG": home / "log"}
    program(FAILURES).on_ours("a_failed_release_fails_the_commit", "", conninfo=spoiling, env=env)
    [error] = parse_events((home / "log").read_bytes(), "error")
    assert (error["query"], error["sqlstate"]) == ("COMMIT", "42601")
