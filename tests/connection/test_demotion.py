"""OXIPQ_FAILOVER=1 on open connections whose server changes its kind."""

import pytest

from support.compiler import scenarios
from support.events import parse_events
from support.replication import set_read_only, standby_of
from support.tap import Tap

ON = {"OXIPQ_FAILOVER": 1}
ON_A_PRIMARY = [name for name in scenarios("connection/demotion") if name != "a_promoted_standby"]


@pytest.fixture(scope="module")
def cluster(new_cluster):
    with new_cluster() as cluster:
        cluster.sql("CREATE TABLE written (n int)")
        yield cluster


@pytest.fixture
def primary(cluster):
    yield cluster
    set_read_only(cluster, "off")


@pytest.mark.parametrize("scenario", ON_A_PRIMARY)
def test_demotion(program, primary, scenario):
    with Tap(primary.port) as tap:
        conninfo = primary.conninfo(port=tap.port, target_session_attrs="read-write")
        program("connection/demotion").on_ours(scenario, conninfo=conninfo, env=ON)
    assert tap.recordings
    assert not any(b"never sent" in recording.sent for recording in tap.recordings)


def test_with_the_other_settings(program, primary, home):
    env = {**ON, "OXIPQ_PIPELINE_BEGIN": 1, "OXIPQ_REPLY_TIMEOUT": "1min"}
    env |= {"OXIPQ_LOG": "log", "OXIPQ_LOG_SLOW": 0}
    conninfo = primary.conninfo(target_session_attrs="read-write")
    scenario = "the_programs_own_setting_is_no_demotion"
    program("connection/demotion").on_ours(scenario, conninfo=conninfo, env=env)
    log = (home / "log").read_bytes()
    assert b"reset_val" not in log
    assert len(parse_events(log, "lost")) == 1


@pytest.mark.parametrize(
    "scenario",
    ["in_an_event_loop", "an_event_loop_that_is_read_only_by_choice", "read_only_by_choice"],
)
def test_a_held_command_with_the_other_settings(program, primary, scenario):
    env = {**ON, "OXIPQ_PIPELINE_BEGIN": 1, "OXIPQ_STATEMENT_CACHE": 100, "OXIPQ_POOL": 2}
    env |= {"OXIPQ_QUERY_TIMEOUT": "1min", "OXIPQ_LOG": "log"}
    conninfo = primary.conninfo(target_session_attrs="read-write")
    program("connection/demotion").on_ours(scenario, conninfo=conninfo, env=env)


def test_a_promoted_standby(program, primary, new_cluster):
    with standby_of(primary, new_cluster) as standby:
        demotion = program("connection/demotion")
        demotion.on_ours("a_promoted_standby", conninfo=standby.conninfo(), env=ON)
