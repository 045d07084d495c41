"""With OXIPQ_REPLY_TIMEOUT, each driver reports a stopped backend as a lost connection."""

from pathlib import Path

import pytest

from support.project import require_command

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
