"""A server's own uses of libpq: postgres_fdw, dblink and logical replication."""

import re
from pathlib import Path

import pytest

from support.program import assert_same_text
from support.project import PROGRAMS
from support.waiting import wait_for_row

REMOTE_SCHEMA = [
    "CREATE TABLE item (id int PRIMARY KEY, name text)",
    "INSERT INTO item VALUES (1, 'one'), (2, 'two'), (3, NULL)",
    "CREATE VIEW slow AS SELECT pg_sleep(60)::text AS slept",
]
# Otherwise a replication worker may wait five seconds to be started.
PROMPT = {"wal_retrieve_retry_interval": "20ms"}


def assert_maps_only(library, maps):
    mapped = {Path(path) for path in re.findall(r"/\S*/libpq\.so[.\d]*", maps)}
    assert mapped == {library.file.resolve()}


@pytest.fixture
def on_both(release, release_server, new_cluster, libraries):
    """Runs `work(server, library)` with each library in a server, against a fresh remote one."""

    def on(library, work):
        release_server.fresh_database()
        release_server.sql(*REMOTE_SCHEMA, dbname="fresh")
        with new_cluster(release, env={"LD_PRELOAD": str(library.file)}, settings=PROMPT) as server:
            return work(server, library)

    def on_both(work):
        ours = on(libraries.ours, work)
        assert_same_text(on(libraries.stock, work), ours)
        return ours

    return on_both


@pytest.fixture
def script(on_both, release_tool, release_server, home):
    """Compares the output of programs/NAME.sql, and checks what the backend had mapped by then."""
    remote = release_server.conninfo(dbname="fresh")
    variables = [f"--set=port={release_server.port}", f"--set=conninfo={remote}"]
    save_maps = "--command=\\copy (SELECT pg_read_file('/proc/self/maps')) TO maps CSV"

    def script(name):
        def work(server, library):
            steps = [f"--file={PROGRAMS / name}.sql", save_maps]
            run = release_tool("psql").run(library, "-Ae", *variables, *steps, server.conninfo())
            assert_maps_only(library, (home / "maps").read_text())
            # An older server's hint lists every option, and stock 18 lacks this one.
            return run.stdout + run.stderr.replace(", oauth_ca_file", "")

        return on_both(work)

    return script


def test_postgres_fdw(script):
    output = script("postgres_fdw")
    assert "\nscanned\n1802\n" in output
    assert "\nafter_cancel\ncopied\n" in output
    assert "DETAIL:  Key (id)=(1) already exists." in output
    assert "Non-superuser" in output


def test_dblink(script):
    output = script("dblink")
    assert "\nid|name\n1|one\n2|two\n3|\n" in output
    assert "\nnews|extra\n" in output
    assert "canceling statement due to user request" in output
    assert 'FATAL:  database "absent" does not exist' in output


def test_logical_subscription(on_both, release_server):
    def publisher(*commands):
        return release_server.sql(*commands, dbname="fresh")

    def work(subscriber, library):
        publisher("CREATE PUBLICATION items FOR TABLE item")
        remote = release_server.conninfo(dbname="fresh")
        subscribe = f"CREATE SUBSCRIPTION items CONNECTION $${remote}$$ PUBLICATION items"
        subscriber.sql(REMOTE_SCHEMA[0], subscribe)
        wait_for_row(subscriber, "item WHERE id = 3")
        publisher(
            "INSERT INTO item SELECT n, md5(n::text) FROM generate_series(4, 5000) n",
            "UPDATE item SET name = repeat('é', 100000) WHERE id = 2",
            "DELETE FROM item WHERE id % 7 = 0",
            "INSERT INTO item VALUES (0, 'last')",
        )
        wait_for_row(subscriber, "item WHERE id = 0")
        maps = "pg_read_file(format('/proc/%s/maps', pid))"
        worker = "pg_stat_subscription WHERE relid IS NULL"
        assert_maps_only(library, subscriber.sql(f"SELECT {maps} FROM {worker}"))
        subscriber.sql("DROP SUBSCRIPTION items")
        rows = subscriber.sql("TABLE item ORDER BY id")
        assert_same_text(publisher("TABLE item ORDER BY id"), rows, "the two tables")
        return rows

    assert on_both(work).startswith("0|last\n1|one\n2|éé")
