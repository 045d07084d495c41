"""A non-blocking sender is refused where it is on stock, and loses nothing."""

import pytest

pytestmark = [
    pytest.mark.no_valgrind("it fills the memory"),
    pytest.mark.parametrize("how", ["copy", "pipeline"]),
]


@pytest.fixture
def outbox(program):
    return program("queries/full_outbox", "support/intercept/socket")


def test_at_two_gigabytes(outbox, server, how):
    """Huge pages make it quicker."""
    env = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    outbox.compare("at_two_gigabytes", how, conninfo=server.conninfo(), env=env)


def test_a_steady_backlog_takes_little_more_than_its_size(outbox, server, how):
    outbox.on_ours("steady_backlog", how, conninfo=server.conninfo())


@pytest.mark.parametrize("size", [3000, 200_000])
def test_out_of_memory(outbox, server, how, size):
    outbox.compare("out_of_memory", how, size, conninfo=server.conninfo())
