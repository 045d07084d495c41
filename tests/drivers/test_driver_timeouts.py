"""Each driver takes the reply timeout for a lost connection, and the query timeout for a cancel."""

import json
from pathlib import Path

import pytest

from support.project import require_command
from support.timeouts import QUERY, each_at_once

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(params=["disable", "require"])
def times_out(request, driver, libraries, tls_server):
    def times_out(executable, *arguments, **env):
        conninfo = tls_server.conninfo(sslmode=request.param)
        env["OXIPQ_REPLY_TIMEOUT"] = "1s"
        run = driver(executable, libraries.ours).on_ours(*arguments, conninfo=conninfo, env=env)
        waited, message = run.stdout.split(" ", 1)
        assert "OXIPQ_REPLY_TIMEOUT" in message
        assert 1 <= float(waited) < 2

    return times_out


@pytest.mark.parametrize(
    "client", ["psycopg2", "psycopg3", "asyncio", "sqlalchemy psycopg2", "sqlalchemy psycopg"]
)
def test_python(times_out, built, client):
    command = built / "venv/bin/python", PROGRAMS / "reply_timeout.py", *client.split()
    times_out(*command, PYTHONPATH=built / "sources/sqlalchemy/lib")


def test_ruby(times_out):
    times_out(require_command("/usr/bin/ruby"), PROGRAMS / "reply_timeout.rb")


def test_node(times_out, built):
    script = PROGRAMS / "reply_timeout.js"
    times_out(require_command("node"), script, NODE_PATH=built / "node/node_modules")


def test_the_query_timeout(driver, libraries, tls_server, built):
    python = built / "venv/bin/python", PROGRAMS / "query_timeout.py"
    ruby = require_command("/usr/bin/ruby"), PROGRAMS / "query_timeout.rb"
    env = QUERY | {"PYTHONPATH": built / "sources/sqlalchemy/lib"}
    queries = "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(100)", "SELECT pg_sleep(100)"

    def is_like_any_cancel(command):
        client, conninfo = (
            driver(command[0], libraries.ours),
            tls_server.conninfo(sslmode="require"),
        )
        run = client.on_ours(*command[1:], *queries, conninfo=conninfo, env=env)
        (*usual, usual_message), (*ours, message) = map(json.loads, run.stdout.splitlines())
        print(ours)
        assert ours == usual, "the backend and the exception"
        assert "OXIPQ_QUERY_TIMEOUT" in message
        assert "OXIPQ" not in usual_message

    each_at_once(
        is_like_any_cancel,
        *(
            (*python, name)
            for name in ["psycopg2", "psycopg3", "pipeline", "asyncio", "sqlalchemy"]
        ),
        *((*ruby, name) for name in ["pg", "active_record"]),
        (require_command("php"), PROGRAMS / "query_timeout.php"),
    )
