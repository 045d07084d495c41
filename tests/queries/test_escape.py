import pytest

from support.compiler import scenarios
from support.memcheck import marking_bulk
from support.scripted import ScriptedServer


@pytest.fixture(scope="module")
def any_encoding(server):
    """A database that converts nothing, and so accepts every client encoding."""
    server.sql("CREATE DATABASE escaping ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    return server.conninfo(dbname="escaping")


@pytest.mark.parametrize(
    "scenario", marking_bulk(scenarios("queries/escape"), "random_strings", "validity")
)
def test_escape(program, any_encoding, scenario):
    program("queries/escape").compare(scenario, conninfo=any_encoding)


def test_a_server_before_9_0_gets_the_older_bytea_format(program):
    def script(client):
        client.let_in(server_version="8.4.22")
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        program("queries/escape_edges").compare("before_hex_existed", conninfo=peer.conninfo())


def test_null_pointers_are_errors(program, server):
    program("queries/escape_edges").on_ours("null_pointers", conninfo=server.conninfo())


@pytest.mark.no_valgrind("it looks into glibc's malloc")
@pytest.mark.parametrize("scenario", scenarios("queries/escape_allocator"))
def test_the_allocator_is_left_alone(program, server, scenario):
    program("queries/escape_allocator").compare(scenario, conninfo=server.conninfo())
