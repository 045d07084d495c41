"""The rest of a COPY IN that the server has refused is not sent, and the program cannot tell."""

import pytest

from support.tap import Tap

# Of 50 to 100 MB. The next COPY has 3 MB, and a refusal may lag by the sockets' buffers.
MOST_SENT = 20_000_000
SCENARIOS = [
    "simple",
    "extended",
    "nonblocking",
    "behind_notices",
    "slow_and_simple",
    "slow_and_extended",
]


@pytest.fixture
def copy(program):
    return program("queries/refused_copy")


@pytest.mark.parametrize("sslmode", ["disable", "require"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_rest_is_discarded(copy, tls_server, scenario, sslmode):
    with Tap(tls_server.port) as tap:
        ours = copy.on_ours(scenario, conninfo=tap.conninfo(sslmode=sslmode))
    assert len(tap.recordings[0].sent) < MOST_SENT
    assert (
        ours.stdout
        == copy.on_stock(scenario, conninfo=tls_server.conninfo(sslmode="disable")).stdout
    )


def test_under_gssapi(copy, gss_server, ticket):
    with Tap(gss_server.port) as tap:
        copy.on_ours("slow_and_simple", conninfo=tap.conninfo(gssencmode="require"), env=ticket)
    assert len(tap.recordings[0].sent) < MOST_SENT


@pytest.mark.parametrize("sslmode", ["disable", "require"])
@pytest.mark.parametrize("scenario", ["traced", "terminated"])
def test_as_on_stock(copy, tls_server, scenario, sslmode):
    copy.compare(scenario, conninfo=tls_server.conninfo(sslmode=sslmode))
