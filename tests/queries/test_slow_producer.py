"""Gathering bytes for large writes does not keep them from a server that is waiting."""

import pytest

HOW = pytest.mark.parametrize("how", ["copy", "pipeline"])
TIMED = pytest.mark.no_valgrind("it depends on the program's pace")


@pytest.fixture
def producer(program):
    return program("queries/slow_producer", "support/intercept/socket")


@HOW
@pytest.mark.parametrize("mode", ["blocking", "nonblocking"])
def test_little_is_held_back(producer, server, how, mode):
    producer.compare("little_is_held_back", how, mode, conninfo=server.conninfo())


def test_a_burst_leaves_within_a_kilobyte_of_a_pause(producer, server):
    producer.compare("a_trickle_after_a_burst", "copy", "blocking", conninfo=server.conninfo())


@HOW
@TIMED
def test_a_fast_producer_keeps_its_large_writes(producer, server, how):
    scenario = "a_fast_producer_writes_large_pieces"
    producer.on_ours(scenario, how, "blocking", conninfo=server.conninfo())


@TIMED
def test_a_slow_transaction_survives_its_idle_timeout(producer, server):
    producer.compare("a_transaction_survives_its_idle_timeout", conninfo=server.conninfo())
