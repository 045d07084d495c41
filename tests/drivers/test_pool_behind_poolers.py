"""OXIPQ_POOL keeps nothing behind a pooler, and does not disturb it."""

import subprocess

import pytest

from pooler import pgbouncer, pgpool
from support.pool import Steps
from support.project import require_command

REQUEST = ["SELECT 1", "BEGIN", "SELECT 2", "COMMIT", "SHOW application_name"]


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_pgbouncer(program, server, mode):
    with pgbouncer(require_command("pgbouncer"), server, pool_mode=mode) as conninfo:
        outcome = Steps(program, conninfo).compare("new", *REQUEST, "new", "new", *REQUEST)
    assert outcome.closes == ["pooler"] * 3


@pytest.mark.parametrize("has_standby", [False, True])
def test_pgpool(program, new_cluster, shared_directory, has_standby):
    with new_cluster() as primary:
        backup = shared_directory / f"backup-{primary.port}"
        command = [primary.installation.tool("pg_basebackup"), "-d", primary.conninfo()]
        subprocess.run([*command, "-D", backup, "-R", "-c", "fast", "--no-sync"], check=True)
        with (
            new_cluster(template=backup) as standby,
            pgpool(primary, standby if has_standby else None, connection_cache="off") as conninfo,
        ):
            outcome = Steps(program, conninfo).compare("new", *REQUEST, "new", "new", *REQUEST)
    assert "reused" not in outcome.connects
    assert outcome.closes[0] == outcome.closes[2] == "pooler"
