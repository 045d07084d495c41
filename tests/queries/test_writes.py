"""The send path, seen from the socket."""

import pytest


@pytest.fixture
def writes(program):
    return program("queries/writes", "support/intercept/socket")


@pytest.mark.parametrize(
    "scenario",
    [
        "syncs_that_wait",
        "syncs_that_flush",
        "flush_request_waits",
        "aborted_pipeline_flushes_each_command",
        "failed_flush_queues_no_sync",
    ],
)
def test_flushes_when_stock_does(writes, server, scenario):
    writes.compare(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize(
    "scenario",
    [
        "small_commands_gather",
        "sync_past_the_threshold_flushes_once",
        "large_payloads_are_not_copied",
        "a_write_of_mid_sized_rows_fits_one_packet",
    ],
)
def test_tuned_send_path(writes, server, scenario):
    writes.on_ours(scenario, conninfo=server.conninfo())


@pytest.mark.parametrize(
    ("setting", "threshold"),
    [(None, 57344), ("0", 0), ("1000", 1000), ("1001", 1001), ("100000", 100000)],
)
def test_send_buffer_sets_the_threshold(writes, server, setting, threshold):
    env = {"OXIPQ_SEND_BUFFER": setting}
    writes.on_ours("threshold", threshold, conninfo=server.conninfo(), env=env)


@pytest.mark.parametrize(("setting", "uncopied"), [("0", 0), ("1", 2**20), ("", 2**20)])
def test_direct_sending_can_be_turned_off(writes, server, setting, uncopied):
    env = {"OXIPQ_DIRECT_SEND": setting}
    run = writes.on_ours("payload_source", conninfo=server.conninfo(), env=env)
    assert run.stdout.endswith(f"uncopied: {uncopied}\n")


@pytest.mark.parametrize("setting", ["64k", "-1", "1.5", "lots", "99999999999999999999"])
def test_a_bad_send_buffer_fails_the_connection(writes, server, setting):
    env = {"OXIPQ_SEND_BUFFER": setting}
    run = writes.on_ours("syncs_that_wait", conninfo=server.conninfo(), env=env, check=False)
    assert run.status == 1
    assert f'invalid OXIPQ_SEND_BUFFER value: "{setting}"' in run.stderr
