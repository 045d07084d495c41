"""A password command whose first answer is stale, through drivers and poolers."""

import pytest

from pooler import pgbouncer, pgpool
from support.project import require_command
from support.tls import PASSWORD

# The sleep makes each driver wait on our descriptor.
COMMAND = f"sleep 0.1; if mkdir asked; then echo stale; else echo {PASSWORD}; fi"
ENV = {"OXIPQ_PASSWORD_COMMAND": COMMAND}
PYTHON = "import asyncio, sys, psycopg, psycopg2; "
CONNECTS = {
    "psycopg2": f"{PYTHON}psycopg2.connect(sys.argv[1])",
    "psycopg": f"{PYTHON}psycopg.connect(sys.argv[1])",
    "asyncio": f"{PYTHON}asyncio.run(psycopg.AsyncConnection.connect(sys.argv[1]))",
    "ruby": "require 'pg'; PG.connect(ARGV[0])",
    "php": "new PDO('pgsql:' . $argv[1]);",
}


@pytest.mark.parametrize("name", CONNECTS)
def test_a_driver_logs_in(driver, libraries, built, tls_server, name):
    executable, flag = {
        "ruby": (require_command("/usr/bin/ruby"), "-e"),
        "php": (require_command("php"), "-r"),
    }.get(name, (built / "venv/bin/python", "-c"))
    conninfo = tls_server.conninfo(user="by_scram", password="wrong")
    driver(executable, libraries.ours).on_ours(flag, CONNECTS[name], conninfo, env=ENV)


def test_behind_pgbouncer(logins, server):
    with pgbouncer(require_command("pgbouncer"), server) as conninfo:
        [outcome] = logins.on_ours(f"{conninfo} password=wrong", query="SELECT 1", env=ENV)
    assert (outcome.error, outcome.used_password) == ("", 1)


def test_behind_pgpool(logins, tls_server):
    with pgpool(tls_server) as conninfo:
        [outcome] = logins.on_ours(f"{conninfo} user=by_password", query="SELECT 1", env=ENV)
    assert (outcome.error, outcome.used_password) == ("", 1)
