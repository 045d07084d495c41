"""The speed settings, under drivers' event loops and behind poolers."""

import subprocess
from pathlib import Path

import pytest

from pooler import pgbouncer, pgpool
from support.project import require_command
from support.proxy import Faults, Proxy
from tuning import TUNED

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(params=["near", "far"])
def finishes(request, driver, libraries, server):
    """A reply may come before or after the driver first looks for it."""

    def finishes(executable, *arguments, **env):
        server.fresh_database()
        server.sql("CREATE TABLE t (n int)", dbname="fresh")
        with Proxy(server.port, to_client=Faults(delay=0.002)) as proxy:
            conninfo = (proxy if request.param == "far" else server).conninfo(dbname="fresh")
            program = driver(executable, libraries.ours)
            program.on_ours(*arguments, conninfo=conninfo, env={**TUNED, **env})
        # Of 40 transactions, each program commits the even ones and rolls the others back.
        assert server.sql("SELECT count(*), sum(n % 2) FROM t", dbname="fresh") == "20|0"

    return finishes


@pytest.mark.parametrize("client", ["psycopg3", "psycopg3_pipeline", "asyncio3", "psycopg2_async"])
def test_python_loop(finishes, built, client):
    finishes(built / "venv/bin/python", PROGRAMS / "transactions.py", client)


def test_ruby_loop(finishes):
    finishes(require_command("/usr/bin/ruby"), PROGRAMS / "transactions.rb")


def test_node_loop(finishes, built):
    script = PROGRAMS / "transactions.js"
    finishes(require_command("node"), script, NODE_PATH=built / "node/node_modules")


@pytest.fixture
def pooled(server, newer_pgbouncer):
    def pooled(version, **settings):
        executable = newer_pgbouncer if version == "newer" else require_command("pgbouncer")
        settings |= {"pool_mode": "transaction", "server_round_robin": 1}
        return pgbouncer(executable, server, **settings)

    return pooled


POOLERS = [("installed", {}), ("newer", {"max_prepared_statements": 0}), ("newer", {})]


@pytest.mark.parametrize(("version", "settings"), POOLERS)
def test_clients_that_take_turns(program, pooled, version, settings):
    with pooled(version, **settings) as conninfo:
        for scenario in ["autocommit", "transactions", "pipelines", "migration"]:
            program("queries/pooled").on_ours(scenario, conninfo=conninfo, env=TUNED)


@pytest.mark.parametrize(("version", "settings"), POOLERS)
def test_a_failed_begin_behind_a_pooler(program, pooled, server, version, settings):
    start = server.log.stat().st_size
    with pooled(version, default_pool_size=1, **settings) as conninfo:
        port = int(conninfo.split("port='")[1].split("'")[0])
        with Proxy(port, to_server=Faults(replace=(b"READ ONLY", b"READ ONCE"))) as proxy:
            conninfo += f" port={proxy.port}"
            for scenario in ["failure_outside_a_pipeline", "failure_before_a_pipeline"]:
                arguments = scenario, "BEGIN READ ONLY", "42601"
                program("queries/pipelined_begin").on_ours(*arguments, conninfo=conninfo, env=TUNED)
    assert 'parameter "ran.outside"' not in server.log.read_text()[start:]


def behind_a_peer(program, scenario, conninfo):
    run = program("queries/begin_behind_peers").on_ours(scenario, conninfo=conninfo, env=TUNED)
    return run.stdout.split()


@pytest.mark.parametrize("version", ["installed", "newer"])
def test_begin_is_on_behind_pgbouncer(program, pooled, server, version):
    with pooled(version, idle_transaction_timeout=1) as conninfo:
        server.sql("CREATE TABLE undone (n int)", dbname="fresh")
        assert behind_a_peer(program, "transactions", conninfo)[-1] == "on"
        behind_a_peer(program, "idle_transaction_timeout", conninfo)
        assert behind_a_peer(program, "pipeline_in_an_event_loop", conninfo) == ["on", "off"]


@pytest.mark.parametrize("has_standby", [False, True])
def test_begin_is_off_behind_pgpool(program, new_cluster, shared_directory, has_standby):
    with new_cluster() as primary:
        primary.sql("CREATE TABLE undone (n int)")
        backup = shared_directory / f"backup-{primary.port}"
        command = [primary.installation.tool("pg_basebackup"), "-d", primary.conninfo()]
        subprocess.run([*command, "-D", backup, "-R", "-c", "fast", "--no-sync"], check=True)
        with (
            new_cluster(template=backup) as standby,
            pgpool(primary, standby if has_standby else None) as conninfo,
        ):
            assert behind_a_peer(program, "transactions", conninfo)[-1] == "off"
        assert primary.sql("SELECT count(*) FROM undone") == "0"
