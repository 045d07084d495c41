"""The strings that a connection lends last as long as stock's, and are no more shared."""

import pytest

from support.tls import write_files

OVERWRITE_FREED = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}


@pytest.fixture
def compare(program):
    def compare(scenario, conninfo, **options):
        pointers = program("connection/connection_pointers", "support/intercept/resolver")
        pointers.compare(scenario, conninfo=conninfo, env=OVERWRITE_FREED, **options)

    return compare


def test_across_a_failover_and_resets(compare, server, closed_port, home):
    write_files(home, {".pgpass": b"*:*:*:*:from a file"})
    hosts = {"host": "127.0.0.1,loopback.test", "port": f"{closed_port},{server.port}"}
    compare("across_polls_and_resets", server.conninfo(**hosts))


@pytest.mark.parametrize(
    "scenario", ["across_a_lost_connection", "across_a_cancel_reset", "after_a_huge_error"]
)
def test_on_an_open_connection(compare, server, scenario):
    compare(scenario, server.conninfo(password="unused"))


def test_across_a_reset_that_finds_no_address(compare, server):
    compare("across_a_reset_that_finds_no_address", server.conninfo(host="late.test"), stdin="!")


def test_writing_to_one_changes_no_other(compare, tls_server, pki, home):
    """A cancel request checks the server's certificate against its own copy of the host name."""
    write_files(home, {"root.crt": pki.root.pem})
    conninfo = tls_server.conninfo(password="unused", sslmode="verify-full", sslrootcert="root.crt")
    compare("writing_to_one_changes_no_other", conninfo)
