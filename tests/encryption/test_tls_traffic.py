"""Traffic over an established TLS connection."""

import itertools
import os
import re

import pytest

from support import wire
from support.proxy import Faults, Proxy
from support.scripted import Client, ScriptedServer
from support.suites import pipeline_suite
from support.tls import accept_request, server_context, write_files
from support.traffic import SIZES, counts


@pytest.fixture
def traffic(program):
    return program("encryption/encrypted_traffic")


@pytest.mark.parametrize("scenario", ["large_values", "cancel_a_thread", "connect_from_threads"])
def test_traffic(traffic, tls_server, pki, home, openssl, scenario):
    write_files(home, {"root.crt": pki.root.pem})
    traffic.compare(scenario, conninfo=tls_server.conninfo(sslmode="require"), env=openssl)


@pipeline_suite
def test_pipeline_suite(program, tls_server, source, scenario):
    program(source).compare(scenario, conninfo=tls_server.conninfo(sslmode="require"))


@pytest.mark.parametrize("scenario", ["echo_blocking", "echo_nonblocking"])
def test_50_megabytes_each_way(program, tls_server, scenario):
    conninfo = tls_server.conninfo(sslmode="require")
    program("queries/pipeline_limits").on_ours(scenario, 70_001, conninfo=conninfo)


@pytest.mark.no_valgrind("the client would be slower than the proxy")
def test_a_pipeline_through_a_slow_proxy(traffic, tls_server, openssl):
    with Proxy(tls_server.port, to_server=Faults(chunk=10_000, delay=0.0003)) as proxy:
        conninfo = proxy.conninfo(sslmode="require")
        traffic.compare("pipeline_into_a_full_socket", conninfo=conninfo, env=openssl)


@pytest.mark.parametrize("chunk", [5003, 65536])
def test_polling_never_stalls(traffic, tls_server, chunk):
    with Proxy(tls_server.port, to_client=Faults(chunk=chunk)) as proxy:
        conninfo = proxy.conninfo(sslmode="require")
        traffic.compare("poll_before_each_read", *SIZES, conninfo=conninfo)


def scripted_tls(pki, home, conversation):
    context = server_context(pki.server, home)

    def script(client):
        accept_request(client)
        with context.wrap_socket(client.socket, server_side=True) as inner:
            encrypted = Client(inner)
            encrypted.let_in()
            conversation(encrypted)

    return ScriptedServer(script)


@pytest.mark.parametrize("records", [[16384], [16383, 1], [1, 5, 700, 12000]])
def test_polling_never_stalls_whatever_the_records(traffic, pki, home, openssl, records):
    """PostgreSQL's own records hold at most 8 kB. A pooler's can be of any size."""

    def conversation(client):
        lengths = itertools.cycle(records)
        while (message := client.read_message())[0] == "Q":
            value = b"x" * int(re.search(rb"\d+", message[1])[0])
            done = wire.command_complete("SELECT 1") + wire.ready()
            reply = memoryview(wire.row_description("x") + wire.data_row(value) + done)
            while reply:
                reply = reply[client.socket.send(reply[: next(lengths)]) :]

    with scripted_tls(pki, home, conversation) as peer:
        traffic.compare("poll_before_each_read", *SIZES, conninfo=peer.conninfo(), env=openssl)


def test_the_servers_last_words_come_first(traffic, tls_server, openssl):
    query = "SELECT pg_terminate_backend(pg_backend_pid())"
    run = traffic.compare("lose_the_connection", query, conninfo=tls_server.conninfo(), env=openssl)
    assert re.search("terminating connection.*SSL connection has been closed", run.stdout)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (lambda client: None, "SSL error: unexpected eof while reading"),
        (Client.reset, "server closed the connection unexpectedly"),
        (lambda client: os.write(client.socket.fileno(), b"\x17\3\3\0\x40half"), "unexpected eof"),
        (lambda client: os.write(client.socket.fileno(), b"\x17\3\3\0\x40" + bytes(64)), "bad rec"),
    ],
    ids=["close", "reset", "half a record", "forged record"],
)
def test_a_broken_connection(traffic, pki, home, openssl, ending, message):
    def conversation(client):
        client.read_until("Q")
        ending(client)

    with scripted_tls(pki, home, conversation) as peer:
        run = traffic.compare(
            "lose_the_connection", "SELECT", conninfo=peer.conninfo(), env=openssl
        )
    assert message in run.stdout


def test_a_connection_ends_with_close_notify(traffic, pki, home):
    endings = []

    def conversation(client):
        client.read_until("X")
        client.socket.suppress_ragged_eofs = False
        endings.append(client.socket.recv(1))

    with scripted_tls(pki, home, conversation) as peer:
        traffic.compare("poll_before_each_read", conninfo=peer.conninfo())
    assert endings == [b"", b""]


def test_records_are_full_and_share_system_calls(traffic, tls_server):
    (records, writes), (_, stock) = counts(traffic, "count_writes", conninfo=tls_server.conninfo())
    assert records == 64
    assert 0 < writes <= stock / 2
    [reads], [stock] = counts(traffic, "count_reads", conninfo=tls_server.conninfo())
    assert 0 < reads <= stock / 2


def test_an_idle_connection_holds_no_more_than_stocks(traffic, tls_server, openssl):
    [ours], [stock] = counts(traffic, "idle_footprint", conninfo=tls_server.conninfo(), env=openssl)
    assert ours <= stock
