"""Parse, DEALLOCATE and savepoints that are not waited for, under drivers and behind poolers."""

import subprocess
from pathlib import Path

import pytest

from cluster import SUPERUSER
from pooler import pgbouncer, pgpool
from support.compiler import CC, FLAGS
from support.events import parse_events
from support.project import output_of, require_command

PROGRAMS = Path(__file__).parent / "programs"
BEHIND_PEERS = "queries/unwaited_behind_peers"
CACHE = {"OXIPQ_STATEMENT_CACHE": 100}
BOTH = {**CACHE, "OXIPQ_PIPELINE_BEGIN": 1}


@pytest.fixture
def late_errors(driver, libraries, server, home):
    """Runs a program on both libraries. Gives its output, and the kinds of command that failed."""

    def late_errors(executable, *arguments):
        env = {**BOTH, "OXIPQ_LOG": home / "log"}
        stock, ours = (
            driver(executable, library).run(
                library, *arguments, conninfo=server.fresh_database(), env=env
            )
            for library in (libraries.stock, libraries.ours)
        )
        assert (ours.stdout, ours.stderr) == (stock.stdout, stock.stderr)
        errors = parse_events((home / "log").read_bytes(), "error")
        return ours.stdout, [error["kind"] for error in errors]

    return late_errors


def test_pdo_with_a_table_that_has_gone(late_errors):
    output, kinds = late_errors(require_command("php"), PROGRAMS / "dropped_table.php")
    assert output.count('relation "fickle" does not exist') == 4
    assert output.endswith("committed: 1\nleft: 0\n")
    assert "prepare" not in kinds


def test_psqlodbc_with_a_table_that_has_gone(late_errors, server, home):
    output_of(CC, *FLAGS, "-o", home / "odbc", PROGRAMS / "dropped_table.c", "-lodbc")
    where = f"Server=127.0.0.1;Port={server.port};Database=fresh;Uid={SUPERUSER}"
    output, kinds = late_errors(home / "odbc", f"Driver=PostgreSQL Unicode;{where}")
    assert output.count(": 42P01") == 3
    assert output.endswith("FROM work: 6\n")
    assert kinds == 3 * ["describe"]


def verdicts(program, conninfo, env, first_command=""):
    def verdict(scenario):
        run = program(BEHIND_PEERS).on_ours(scenario, first_command, conninfo=conninfo, env=env)
        return run.stdout.strip()

    return verdict("requests"), verdict("a_parse_that_fails")


def test_it_is_on_for_a_direct_connection(program, server, new_cluster, debian):
    with new_cluster(debian) as older:
        for cluster in server, older:
            conninfo = cluster.fresh_database()
            cluster.sql("CREATE TABLE work (n int)", dbname="fresh")
            assert verdicts(program, conninfo, BOTH, "BEGIN") == ("on", "on")


@pytest.mark.parametrize("mode", ["session", "transaction"])
@pytest.mark.parametrize("version", ["installed", "newer"])
def test_it_is_off_behind_pgbouncer(program, server, newer_pgbouncer, version, mode):
    settings = {"pool_mode": mode, "default_pool_size": 1}
    executable = require_command("pgbouncer")
    if version == "newer":
        # Otherwise it renames statements, and DEALLOCATE fails on stock too.
        executable, settings["max_prepared_statements"] = newer_pgbouncer, 0
    with pgbouncer(executable, server, **settings) as conninfo:
        server.sql("CREATE TABLE work (n int)", dbname="fresh")
        assert verdicts(program, conninfo, BOTH) == ("off", "off")
        if mode == "transaction":
            program(BEHIND_PEERS).on_ours("another_clients_statement", conninfo=conninfo, env=BOTH)


@pytest.fixture(params=["alone", "with_standby"])
def behind_pgpool(request, new_cluster, shared_directory):
    with new_cluster() as primary:
        primary.sql("CREATE TABLE work (n int)")
        backup = shared_directory / f"backup-{primary.port}"
        command = [primary.installation.tool("pg_basebackup"), "-d", primary.conninfo()]
        subprocess.run([*command, "-D", backup, "-R", "-c", "fast", "--no-sync"], check=True)
        settings = {"disable_load_balance_on_write": "always"}
        with (
            new_cluster(template=backup) as standby,
            pgpool(primary, None if request.param == "alone" else standby, **settings) as conninfo,
        ):
            yield conninfo


def test_it_is_off_behind_pgpool(program, behind_pgpool):
    for env in CACHE, BOTH, {**CACHE, "OXIPQ_POOL": 1}:
        assert verdicts(program, behind_pgpool, env) == ("off", "off")
    assert verdicts(program, behind_pgpool, BOTH, "BEGIN") == ("off", "off")


def test_applications_behind_pgpool_see_what_stock_gives(program, new_cluster):
    with new_cluster() as primary, pgpool(primary) as conninfo:
        primary.sql("CREATE SCHEMA other")
        # In most other walks, Pgpool-II hangs up on stock too.
        for seed in 1, 3:
            walk = program("queries/walk/applications")
            walk.compare("walks", seed, 1, conninfo=conninfo, env=CACHE)
