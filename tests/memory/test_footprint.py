"""The memory that connections and results keep."""

import resource
from typing import NamedTuple

import pytest

from support import wire
from support.compiler import scenarios
from support.scripted import ScriptedServer

pytestmark = pytest.mark.no_valgrind("it measures memory, which Valgrind replaces")

MB = 1_000_000
BURSTS = scenarios("memory/footprint", but=["kept_results", "idle_connections"])
ROW_COUNTS = pytest.mark.parametrize("rows", [1, 1000])


class Growth(NamedTuple):
    heap: int
    resident: int


@pytest.fixture
def growth(program):
    def growth(library, *arguments, **options):
        run = program("memory/footprint").run(library, *arguments, **options)
        return Growth(*map(int, run.stdout.split()))

    return growth


@pytest.fixture
def assert_no_more_than_stock(growth, libraries):
    def check(scenario, query, count, scale=1, **options):
        """Stock is run on `scale` times fewer, and its figures are multiplied."""
        ours = growth(libraries.ours, scenario, query, count, **options)
        stock = growth(libraries.stock, scenario, query, count // scale, **options)
        assert 0 < ours.heap <= scale * stock.heap, query
        assert ours.resident <= scale * stock.resident, query

    return check


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("scenario", BURSTS)
def test_buffers_shrink(growth, libraries, server, scenario):
    assert max(growth(libraries.ours, scenario, conninfo=server.conninfo())) < MB


def test_buffers_shrink_under_tls(growth, libraries, tls_server):
    conninfo = tls_server.conninfo(sslmode="require")
    assert max(growth(libraries.ours, "after_a_huge_value", conninfo=conninfo)) < MB


def test_the_measure_sees_what_stock_keeps(growth, libraries, server):
    assert min(growth(libraries.stock, "after_a_huge_value", conninfo=server.conninfo())) > 190 * MB


def test_kept_results(assert_no_more_than_stock, server):
    query = "SELECT 1, 'a name'"
    assert_no_more_than_stock("kept_results", query, 100_000, conninfo=server.conninfo())


@pytest.mark.parametrize("width", [1, 10, 100, 200, 500, 900, 1300])
def test_kept_results_of_every_shape(assert_no_more_than_stock, server, width):
    for rows in [0, 1, 2, 5, 20, 30, 65, 83, 128]:
        if rows * width <= 32_000:
            query = f"SELECT repeat('x', {width}) FROM generate_series(1, {rows})"
            assert_no_more_than_stock("kept_results", query, 2000, conninfo=server.conninfo())


@ROW_COUNTS
@pytest.mark.usefixtures("many_descriptors")
def test_a_thousand_idle_connections(assert_no_more_than_stock, rows):
    """The server is scripted, because a real one would need gigabytes for its own processes."""
    table = wire.row_description("text") + wire.data_row(b"x" * (MB // rows)) * rows
    reply = table + wire.command_complete(f"SELECT {rows}") + wire.ready()

    def script(client):
        client.let_in()
        client.read_until("Q")
        client.send(reply)
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        conninfo = peer.conninfo(sslmode="disable", gssencmode="disable")
        assert_no_more_than_stock("idle_connections", "SELECT", 1000, scale=5, conninfo=conninfo)


@ROW_COUNTS
def test_idle_tls_connections(assert_no_more_than_stock, tls_server, rows):
    query = f"SELECT repeat('x', {MB // rows}) FROM generate_series(1, {rows})"
    conninfo = tls_server.conninfo(sslmode="require")
    assert_no_more_than_stock("idle_connections", query, 50, conninfo=conninfo)
