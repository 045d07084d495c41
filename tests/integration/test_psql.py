"""Unmodified psql does the same on our library as on stock."""

import hashlib
import random
import re
import signal

import pytest

from support.project import PROGRAMS
from support.waiting import wait_for_row

UTF8 = {"PGCLIENTENCODING": "UTF8"}


@pytest.fixture
def psql(release_tool):
    return release_tool("psql")


@pytest.fixture
def script(psql, release_server):
    """Compares the runs of programs/NAME.sql, and returns their output with errors in place."""

    def script(name, status=0):
        run = psql.compare(
            f"--file={PROGRAMS / name}.sql",
            "--echo-queries",
            conninfo=release_server.fresh_database,
            under=["sh", "-c", 'exec "$@" "$TEST_CONNINFO" 2>&1', "sh"],
            env=UTF8,
            check=False,
        )
        assert run.status == status, run.stdout
        return run.stdout

    return script


def test_queries_until_the_connection_is_lost(script):
    output = script("queries", status=2)
    assert " 3 | é漢é漢é漢 |         | \\x00ff\n" in output
    assert "SELECT 'it''s' AS \"it's\";" in output
    assert "FATAL:  terminating connection due to administrator command" in output


def test_errors_with_carets(script):
    output = script("errors")
    assert "LINE 1: SELECT 'é漢字', nonesuch;\n" + " " * 24 + "^\n" in output
    assert "CONSTRAINT NAME:  item_pkey" in output


def test_copy(script):
    output = script("copy")
    assert "40000 | 19999" in output
    assert 'COPY item, line 2, column id: "four"' in output


def test_large_objects(script, home):
    contents = random.Random(1).randbytes(100_000)
    (home / "original").write_bytes(contents)
    output = script("large_objects")
    assert f"{hashlib.md5(contents).hexdigest()} | a comment" in output
    assert 'could not open file "absent"' in output


def test_a_large_object_comes_back_whole(psql, release_server, home):
    contents = random.Random(2).randbytes(100_000)
    (home / "original").write_bytes(contents)
    commands = "\\lo_import original\n\\lo_export :LASTOID exported\n"
    psql.on_ours(release_server.fresh_database(), stdin=commands)
    assert (home / "exported").read_bytes() == contents


def test_fetch_count(script):
    output = script("fetch_count")
    assert "\n10 rows\n" in output
    assert re.search(r"\b33\n.*division by zero.* still in step\n", output, re.DOTALL)


@pytest.mark.parametrize("release", ["pg18"], indirect=True)
def test_pipelines(script):
    output = script("pipelines")
    assert "\n  42\n" in output
    assert "\n skipped\n" not in output
    assert "\n 1+2\n" in output


@pytest.mark.parametrize("command", ["SELECT pg_sleep(60)", "COPY (SELECT pg_sleep(60)) TO STDOUT"])
def test_ctrl_c(psql, libraries, release_server, command):
    def interrupted(library):
        with psql.start(library, release_server.conninfo(), "--command", command) as process:
            wait_for_row(release_server, "pg_stat_activity WHERE wait_event = 'PgSleep'")
            process.send_signal(signal.SIGINT)
            return *process.communicate(timeout=30), process.returncode

    ours = interrupted(libraries.ours)
    assert ours[1] == b"Cancel request sent\nERROR:  canceling statement due to user request\n"
    assert ours == interrupted(libraries.stock)


def test_notifications(psql, release_server):
    commands = "LISTEN news; NOTIFY news; NOTIFY news, 'extra';"
    ours, stock = (
        re.sub(r"PID \d+", "PID", run(release_server.conninfo(), stdin=commands).stdout)
        for run in (psql.on_ours, psql.on_stock)
    )
    assert '"news" with payload "extra" received' in ours
    assert ours == stock


@pytest.mark.parametrize("transport", ["tcp", "socket"])
def test_conninfo(psql, release_server, transport):
    host = release_server.socket_directory if transport == "socket" else "127.0.0.1"
    arguments = [release_server.conninfo(host=host), "--no-align", "--command=\\conninfo"]
    ours, stock = (
        re.sub(r"Backend PID\|[1-9]\d*", "Backend PID", run(*arguments).stdout)
        for run in (psql.on_ours, psql.on_stock)
    )
    assert str(host) in ours
    assert ours == stock


def test_password(psql, libraries, release, new_cluster):
    """Without a terminal psql reads passwords from stdin."""
    with new_cluster(release, hba="host all all 127.0.0.1/32 scram-sha-256") as server:
        conninfo = server.conninfo(user="alice")

        def change_and_use(library):
            server.sql("DROP ROLE IF EXISTS alice", "CREATE ROLE alice LOGIN PASSWORD 'old'")
            return [
                psql.run(library, conninfo, "-Atc", command, stdin=typed, check=False)
                for command, typed in [
                    ("\\password", "old\nnéw\nnéw\n"),
                    ("SELECT user", "néw\n"),
                    ("SELECT user", "old\n"),
                ]
            ]

        ours = change_and_use(libraries.ours)
        assert [run.status for run in ours] == [0, 0, 2]
        assert ours[1].stdout == "alice\n"
        assert ours == change_and_use(libraries.stock)
