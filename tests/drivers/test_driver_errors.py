"""What only a driver shows of a failed connect, and of another driver's URI."""

import pytest

from support.project import require_command

PSYCOPG2 = """
import sys, psycopg2
try:
    psycopg2.connect(sys.argv[1])
except Exception as error:
    print(type(error).__name__)
"""
RAILS = """
require "active_record"
begin
  ActiveRecord::Base.establish_connection(ARGV[0])
  ActiveRecord::Base.connection
rescue => error
  puts error.class, error.message
end
"""
SQLALCHEMY = """
import sys, sqlalchemy
with sqlalchemy.create_engine(sys.argv[1]).connect() as connection:
    print(connection.exec_driver_sql("SHOW search_path").scalar())
"""


@pytest.fixture
def python(driver, libraries, built):
    def python(library, script, argument):
        return (
            driver(built / "venv/bin/python", library).run(library, "-c", script, argument).stdout
        )

    return python


def test_psycopg2_can_read_a_refusal_in_the_servers_encoding(python, libraries, german_server):
    conninfo = german_server.conninfo(user="ann", password="wrong")
    assert python(libraries.stock, PSYCOPG2, conninfo) == "UnicodeDecodeError\n"
    assert python(libraries.ours, PSYCOPG2, conninfo) == "OperationalError\n"


def test_a_hint_does_not_make_rails_miss_its_database(driver, libraries, tls_server):
    """The hint names .pgpass, and Rails looks for the database's name in the message."""
    uri = f"postgresql://by_scram@127.0.0.1:{tls_server.port}/pgpass"
    output = (
        driver(require_command("/usr/bin/ruby"), libraries.ours).on_ours("-e", RAILS, uri).stdout
    )
    assert output.startswith("ActiveRecord::ConnectionNotEstablished\n")
    assert "Password file" in output


@pytest.mark.parametrize("name", ["psycopg2", "psycopg"])
def test_sqlalchemy_passes_parameters_on_as_keywords(python, libraries, tls_server, name):
    query = "ssl=require&supa=base-pooler.x&pgbouncer=true&options=-csearch_path=app"
    uri = f"postgresql+{name}://only_tls@127.0.0.1:{tls_server.port}/postgres?{query}"
    assert python(libraries.ours, SQLALCHEMY, uri) == "app\n"
