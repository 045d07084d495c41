"""OXIPQ_POOL keeps nothing behind a pooler, and does not disturb it."""

import subprocess

import pytest

from pooler import pgbouncer, pgpool
from support.pool import Steps
from support.project import require_command

FIRST_COMMANDS = ["SELECT 1", "extended SELECT 1", "pipeline SELECT 1", "prepare SELECT 1"]
REST = ["extended SELECT 2", "SELECT 3", "BEGIN", "extended SELECT 4", "COMMIT", "DEALLOCATE ALL"]
REQUESTS = [step for first in FIRST_COMMANDS for step in ["new", first, *REST]]


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_pgbouncer(program, server, mode):
    with pgbouncer(require_command("pgbouncer"), server, pool_mode=mode) as conninfo:
        outcome = Steps(program, conninfo).compare("new", *REQUESTS)
    assert outcome.closes == ["pooler"] * 5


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
            outcome = Steps(program, conninfo).compare("new", *REQUESTS)
    assert "reused" not in outcome.connects
    assert outcome.closes[1:] == ["pooler"] * 4
