"""Runs the commands of docs/rollout.md, with a directory of the test's as /var/log."""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from bench.shop import APPLICATIONS
from pooler import pgbouncer
from support.events import events_so_far
from support.project import ROOT, output_of, require_command
from support.waiting import wait_until
from web import gunicorn

PROGRAMS = Path(__file__).with_name("programs")
PAGE = (ROOT / "docs/rollout.md").read_text()
VARIABLES = {"host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE", "user": "PGUSER"}


@pytest.fixture
def settings_file(home):
    (home / "oxipq.conf").write_text(re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1])
    return home / "oxipq.conf"


def test_the_file_is_valid_and_spares_pg_dump(prefix, settings_file):
    def limits(*program):
        shown = output_of(
            prefix / "bin/oxipq-run", "--settings", *program, OXIPQ_CONFIG=str(settings_file)
        )
        names = "query_timeout", "reply_timeout", "max_result_bytes"
        return [re.search(rf"^{name} = (\S+)", shown, re.MULTILINE)[1] for name in names]

    assert limits() == ["25s", "30s", "500MB"]
    for program in "pg_dump", "pg_basebackup", "vacuumdb":
        assert limits(program) == ["off"] * 3


@pytest.mark.parametrize(("module", "is_pooled"), [("psycopg", False), ("psycopg2", True)])
def test_the_commands_find_an_n_plus_one(
    driver, libraries, server, home, settings_file, module, is_pooled
):
    bind = 'mount --bind "$0" /var/log; exec "$@"'
    with_own_logs = ["unshare", "--mount", "sh", "-ec", bind, str(home)]

    def from_the_page(start):
        commands = re.findall(rf"^    ({start} .*\n(?:        .*\n)*)", PAGE, re.MULTILINE)
        return [output_of(*with_own_logs, "sh", "-ec", command) for command in commands]

    # Nobody else may give a file to the workers' group.
    if os.geteuid() == 0:
        assert from_the_page("install") == [""]
    with contextlib.ExitStack() as stack:
        if is_pooled:
            bouncer = pgbouncer(require_command("pgbouncer"), server, pool_mode="transaction")
            conninfo = stack.enter_context(bouncer)
        else:
            conninfo = server.fresh_database()
        orders = "INSERT INTO orders (customer, product) SELECT n, n FROM generate_series(1, 200) n"
        server.sql((APPLICATIONS / "shop.sql").read_text(), orders, dbname="fresh")
        login = {"password": ""} | dict(re.findall(r"(\w+)='?([^' ]*)", conninfo))
        env = {VARIABLES.get(key, f"PG{key.upper()}"): value for key, value in login.items()}
        # The variable shortens the page's minute.
        env |= {"OXIPQ_CONFIG": settings_file, "OXIPQ_LOG_STATS": "1s"}
        env |= {"DJANGO_DRIVER": module, "PYTHONPATH": PROGRAMS, "PYTHONDONTWRITEBYTECODE": 1}
        options = {"application": "n_plus_one:application", "options": ["--workers=2", "--preload"]}
        site = stack.enter_context(
            gunicorn(driver, libraries.ours, env=env, under=with_own_logs, **options)
        )
        for number in range(5):
            site.get(f"/order/{number}")
        for _ in range(2):
            assert site.get("/purchases").count("customer-") == 205

        def lookups():
            stats = events_so_far(home / "oxipq.log", "stats")
            return sum(line["calls"] for line in stats if 'FROM "customers"' in line["query"])

        wait_until(lambda: lookups() == 415, "the statistics")
        users, runs = ([*map(json.loads, out.splitlines())] for out in from_the_page("jq"))
    assert [user["database"] for user in users] == [login["dbname"]]
    assert runs[0] == {
        "longest_run": 205,
        "calls": 415,
        "query": 'SELECT "customers"."id", "customers"."name" FROM "customers"'
        ' WHERE "customers"."id" = ? LIMIT ?',
    }
    assert runs[1]["longest_run"] < 3
