"""Traffic under GSSAPI encryption."""

import pytest

from support import wire
from support.kerberos import packet_relay
from support.proxy import Faults, Proxy
from support.suites import pipeline_suite
from support.traffic import SIZES, counts


@pytest.fixture
def traffic(program):
    return program("encryption/encrypted_traffic")


@pytest.fixture
def encrypted(gss_server, ticket):
    return {"conninfo": gss_server.conninfo(gssencmode="require"), "env": ticket}


@pytest.mark.parametrize("scenario", ["large_values", "cancel_a_thread"])
def test_traffic(traffic, encrypted, scenario):
    traffic.compare(scenario, **encrypted)


@pytest.mark.no_valgrind("it stops every thread while one waits for the ticket file's lock")
def test_connecting_from_threads(traffic, encrypted):
    traffic.compare("connect_from_threads", **encrypted)


@pipeline_suite
def test_pipeline_suite(program, encrypted, source, scenario):
    program(source).compare(scenario, **encrypted)


@pytest.mark.parametrize("scenario", ["echo_blocking", "echo_nonblocking"])
def test_50_megabytes_each_way(program, encrypted, scenario):
    program("queries/pipeline_limits").on_ours(scenario, 70_001, **encrypted)


@pytest.mark.no_valgrind("the client would be slower than the proxy")
def test_a_pipeline_through_a_slow_proxy(traffic, gss_server, ticket):
    with Proxy(gss_server.port, to_server=Faults(chunk=10_000, delay=0.0003)) as proxy:
        conninfo = proxy.conninfo(gssencmode="require")
        traffic.compare("pipeline_into_a_full_socket", conninfo=conninfo, env=ticket)


@pytest.mark.parametrize("chunk", [5003, 65536])
def test_polling_never_stalls(traffic, gss_server, ticket, chunk):
    with Proxy(gss_server.port, to_client=Faults(chunk=chunk)) as proxy:
        conninfo = proxy.conninfo(gssencmode="require")
        traffic.compare("poll_before_each_read", *SIZES, conninfo=conninfo, env=ticket)


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (lambda _, packet: packet[:-1] + bytes([packet[-1] ^ 1]), "GSSAPI unwrap error"),
        (lambda previous, _: previous, "GSSAPI unwrap error: The token was a duplicate"),
        (lambda *_: wire.int32(16381), "oversize GSSAPI packet sent by the server (16381 > 16380)"),
        (lambda *_: wire.int32(-1), "by the server (4294967295 > 16380)"),
        (lambda *_: wire.ready(), "oversize GSSAPI packet"),
    ],
    ids=["altered", "replayed", "oversize", "endless", "in the clear"],
)
def test_a_bad_packet_ends_the_connection(
    program, gss_server, ticket, same_gssapi, meddle, message
):
    """Stock has the same message, but goes on calling the connection good."""
    with packet_relay(gss_server.port, meddle=meddle) as relay:
        options = {"conninfo": relay.conninfo(), "env": ticket | same_gssapi}
        ours = program("authentication/gss").on_ours("fail_a_query", **options)
        stock = program("authentication/gss").on_stock("fail_a_query", **options)
    assert message in ours.stdout
    assert (ours.stdout, ours.stderr) == (stock.stdout, "given up")


def test_half_a_packet(program, gss_server, ticket):
    with packet_relay(gss_server.port, meddle=lambda _, packet: packet[:-1]) as relay:
        run = program("authentication/gss").compare(
            "fail_a_query", conninfo=relay.conninfo(), env=ticket
        )
    assert "server closed the connection unexpectedly" in run.stdout


def test_packets_are_full_and_share_system_calls(traffic, encrypted):
    (packets, writes), (_, stock) = counts(traffic, "count_writes", **encrypted)
    assert packets == 65
    assert 0 < writes <= stock / 2
    [reads], [stock] = counts(traffic, "count_reads", **encrypted)
    assert 0 < reads <= stock / 2


def test_an_idle_connection_holds_no_more_than_stocks(traffic, encrypted):
    [ours], [stock] = counts(traffic, "idle_footprint", **encrypted)
    assert ours <= stock
