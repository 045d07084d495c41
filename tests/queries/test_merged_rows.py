"""Small rows of a COPY IN share CopyData messages, and the program cannot tell."""

import pytest

from support import wire
from support.events import parse_events
from support.scripted import ScriptedServer
from support.tap import Tap

CLEAR = {"sslmode": "disable", "gssencmode": "disable"}


@pytest.fixture
def copy_data(program, server):
    """Compares the outputs, and gives our CopyData messages and stock's."""

    def copy_data(scenario):
        with Tap(server.port) as ours, Tap(server.port) as stock:
            runs = [
                run(scenario, conninfo=tap.conninfo(**CLEAR))
                for run, tap in [(rows.on_ours, ours), (rows.on_stock, stock)]
            ]
        assert runs[0].stdout == runs[1].stdout
        return [tap.recordings[0].messages("d") for tap in (ours, stock)]

    rows = program("queries/merged_rows")
    return copy_data


@pytest.mark.parametrize("scenario", ["text", "binary", "mixed_and_nonblocking", "bad_rows"])
def test_the_same_data_in_fewer_messages(copy_data, scenario):
    ours, stock = copy_data(scenario)
    assert b"".join(ours) == b"".join(stock)
    assert len(ours) < len(stock) / 10
    assert [data for data in ours if len(data) > 8192] == [row for row in stock if len(row) > 8192]


def test_over_tls_on_a_full_socket(program, tls_server):
    conninfo = tls_server.conninfo(sslmode="require")
    program("queries/merged_rows").compare("mixed_and_nonblocking", conninfo=conninfo)


def test_copy_both_merges_nothing(program):
    received = []

    def script(client):
        client.let_in()
        client.read_until("Q")
        client.send(wire.message("W", b"\0", wire.int16(0)), wire.message("c"))
        while (message := client.read_message())[0] == "d":
            received.append(message[1])
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        program("queries/merged_rows").on_ours("both_ways", conninfo=peer.conninfo())
    assert received == [b"0\trow 0\n", b"1\trow 1\n", b"2\trow 2\n"] * 2


def test_the_log_counts_the_bytes_that_were_sent(program, server, home):
    with Tap(server.port) as tap:
        env = {"OXIPQ_LOG": home / "log", "OXIPQ_LOG_SLOW": 0}
        program("queries/merged_rows").on_ours("text", conninfo=tap.conninfo(**CLEAR), env=env)
    [recording] = tap.recordings
    commands = parse_events((home / "log").read_text(), "slow")
    [copy] = [line for line in commands if "COPY" in line["query"]]
    bodies = [copy["query"] + "\0", *recording.messages("d"), *recording.messages("c")]
    assert copy["bytes_sent"] == sum(5 + len(body) for body in bodies)
