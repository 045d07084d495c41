"""PQreset reads the password file again."""

import pytest


@pytest.fixture(scope="module")
def conninfo(new_cluster):
    hba = "host all rotating 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
    with new_cluster(hba=f"{hba}local all all trust\n") as cluster:
        cluster.sql("CREATE USER rotating PASSWORD 'first'")
        yield cluster.conninfo(user="rotating")


@pytest.mark.parametrize("scenario", ["no_longer_usable", "given"])
def test_a_reset_that_works_on_stock_keeps_its_password(program, conninfo, scenario):
    program("connection/rotation").compare(scenario, conninfo)


def test_a_reset_takes_the_new_password(program, conninfo):
    program("connection/rotation").on_ours("rotated", conninfo)
