"""OXIPQ_STATEMENT_CACHE never changes a result."""

import pytest

from support.compiler import scenarios

SOURCES = "queries/statement_cache", "support/intercept/socket"
SCENARIOS = scenarios(SOURCES[0], but=["bytes_on_the_wire"])
ON = {"OXIPQ_STATEMENT_CACHE": 4}


@pytest.fixture(scope="module")
def empty_schema(server):
    conninfo = server.fresh_database("cached")

    def empty_schema():
        server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public", dbname="cached")
        return conninfo

    return empty_schema


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_caller_sees_what_stock_gives(program, empty_schema, scenario):
    program(*SOURCES).compare(scenario, conninfo=empty_schema, env=ON)


@pytest.mark.parametrize("size", [None, 4])
def test_the_bytes_are_stocks(program, server, size):
    env = {"OXIPQ_STATEMENT_CACHE": size}
    run = program(*SOURCES).compare("bytes_on_the_wire", conninfo=server.conninfo(), env=env)
    assert run.stdout.count("written:") == 9


def test_a_bad_size_is_refused(tool, server):
    env = {"OXIPQ_STATEMENT_CACHE": "10001"}
    run = tool("psql").on_ours(server.conninfo(), "-c", "", env=env, check=False)
    assert "OXIPQ_STATEMENT_CACHE" in run.stderr
    assert "from 0 to 10000" in run.stderr
