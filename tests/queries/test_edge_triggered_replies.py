"""One PQconsumeInput for each edge-triggered event finishes the replies that it does on stock."""

import pytest

VALUE = "SELECT repeat('x', 1500000)"
REPLIES = pytest.mark.parametrize(
    "query",
    [
        pytest.param(VALUE, id="value"),
        pytest.param(f"COPY ({VALUE}) TO STDOUT", id="copy"),
        pytest.param("SELECT repeat('x', 1000) FROM generate_series(1, 1500)", id="rows"),
        pytest.param("SELECT repeat('x', 300000);" * 5, id="results"),
        pytest.param("DO $$BEGIN RAISE '%', repeat('x', 1500000); END$$", id="error"),
    ],
)


@pytest.fixture
def edges(program):
    return program("queries/edge_triggered_replies")


@REPLIES
def test_a_warm_connection(edges, server, query):
    edges.compare("after_a_large_value", query, conninfo=server.conninfo(), timeout=10)


@REPLIES
def test_a_warm_tls_connection(edges, server, tls_server, query):
    """Stock reads one record for each call, so its outcome in the clear is the model."""
    conninfo = tls_server.conninfo(sslmode="require")
    ours = edges.on_ours("after_a_large_value", query, conninfo=conninfo, timeout=10)
    stock = edges.on_stock("after_a_large_value", query, conninfo=server.conninfo(), timeout=10)
    assert ours.stdout == stock.stdout


def test_a_connection_stays_warm_across_a_reset(edges, server):
    edges.compare("after_a_reset", VALUE, conninfo=server.conninfo(), timeout=10)


def test_other_connections_cannot_take_what_stock_would_read(edges, server):
    edges.compare("beside_paused_connections", conninfo=server.conninfo(), timeout=30)
