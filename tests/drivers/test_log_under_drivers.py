"""The log's errors and statistics under PHP-FPM and behind poolers."""

import re
from pathlib import Path

import pytest

from pooler import pgbouncer, pgpool
from support.events import events_so_far, parse_events
from support.project import require_command
from support.waiting import wait_until
from web import php_fpm

PROGRAMS = Path(__file__).with_name("programs")


def test_php_fpm_writes_few_lines_for_many_requests(driver, libraries, shop, home):
    env = shop | {"OXIPQ_LOG": home / "log", "OXIPQ_LOG_STATS": "1d"}
    pool = {"pm.max_children": 1, "pm.max_requests": 20}
    with php_fpm(driver, libraries.ours, worker_env=env, pool=pool) as site:
        for _ in range(20):
            site.get(PROGRAMS / "n_plus_one.php")
        wait_until(lambda: len(events_so_far(home / "log", "stats")) >= 4, "the worker's end")
    stats = events_so_far(home / "log", "stats")
    # One period ends with the first request, and one with the worker.
    assert len(stats) == 4
    lookups = [line for line in stats if line["query"].startswith("SELECT")]
    assert [(line["calls"], line["longest_run"]) for line in lookups] == [(5, 5), (95, 5)]


@pytest.mark.parametrize("pooler", ["pgbouncer", "pgpool"])
def test_errors_and_statistics_behind_a_pooler(tool, server, home, pooler):
    pooled = pgpool(server) if pooler == "pgpool" else pgbouncer(require_command(pooler), server)
    with pooled as conninfo:
        script = "SELECT pg_backend_pid(); SELECT 'secret'::int; SELECT 'secret'::int;"
        env = {"OXIPQ_LOG": "log", "OXIPQ_LOG_STATS": "1d"}
        run = tool("psql").on_ours("-XAt", conninfo, stdin=script, env=env)
    assert "secret" in run.stderr
    log = (home / "log").read_text()
    assert "secret" not in log
    errors = parse_events(log, "error")
    assert [error["sqlstate"] for error in errors] == ["22P02"] * 2
    assert pooler != "pgbouncer" or errors[0]["backend_pid"] != int(run.stdout)
    stats = parse_events(log, "stats")
    assert sorted((line["calls"], line["errors"]) for line in stats) == [(1, 0), (2, 2)]
    assert {line["port"] for line in stats} == {int(re.search(r"port='?(\d+)", conninfo)[1])}
