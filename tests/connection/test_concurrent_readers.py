"""Several threads may read one connection at once."""

import pytest


@pytest.mark.no_valgrind("it compares the memory of a connection, padding included")
@pytest.mark.parametrize(("sslmode", "is_encrypted"), [("disable", 0), ("require", 1)])
def test_getters_change_nothing(program, tls_server, sslmode, is_encrypted):
    conninfo = tls_server.conninfo(sslmode=sslmode)
    run = program("connection/concurrent_readers").compare(
        "getters_change_nothing", conninfo=conninfo
    )
    assert run.stdout == f"PQsslInUse(conn): {is_encrypted}\n"
