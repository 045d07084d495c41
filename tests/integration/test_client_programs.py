"""PostgreSQL's other client programs, unmodified, do the same on our library as on stock."""

import filecmp
import re
import shutil
import signal

import pytest

from support.compiler import CC
from support.program import assert_same_text
from support.project import PROGRAMS, missing, output_of
from support.waiting import wait_for_row


def own_openssl(library):
    """Debian's pg_dump links libcrypto itself, and stock's libssl needs the one beside it."""
    return {"LD_LIBRARY_PATH": library.libdir}


@pytest.fixture
def dump(release_tool, release_server):
    """`dump(library, database, ...)` is a plain dump, less the random key that guards it."""

    def dump(library, database, *options):
        conninfo = release_server.conninfo(dbname=database)
        run = release_tool("pg_dump").run(library, conninfo, *options, env=own_openssl(library))
        return re.sub(r"^\\(un)?restrict .*", "", run.stdout, flags=re.MULTILINE)

    return dump


@pytest.fixture(scope="session")
def source(release_server):
    """A database with something of everything to dump."""
    conninfo = release_server.fresh_database("source")
    release_server.sql((PROGRAMS / "dump_schema.sql").read_text(), dbname="source")
    return conninfo


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("options", [[], ["--inserts", "--clean"]], ids=["copy", "inserts"])
def test_pg_dump(dump, libraries, options):
    ours = dump(libraries.ours, "source", *options)
    assert 'CREATE TABLE public."Odd ""name"" é"' in ours
    assert_same_text(dump(libraries.stock, "source", *options), ours)


def test_pg_dump_and_pg_restore_in_parallel(release_tool, release_server, libraries, source, dump):
    original = dump(libraries.stock, "source")
    for number, library in enumerate([libraries.ours, libraries.stock]):
        archive, env = ["--jobs=3", "--format=directory"], own_openssl(library)
        dumped = release_tool("pg_dump").run(library, *archive, f"--file={number}", source, env=env)
        target = release_server.fresh_database()
        restored = release_tool("pg_restore").run(library, *archive, "-d", target, number, env=env)
        assert dumped.stderr == restored.stderr == ""
        assert_same_text(original, dump(libraries.stock, "fresh"), f"the copies by {library.name}")


def test_pg_basebackup(release, release_tool, new_cluster, libraries, home):
    with new_cluster(release) as primary:
        primary.sql("CREATE TABLE item AS SELECT generate_series(1, 10000) AS n")
        options = ["--checkpoint=fast", "--no-sync", "--write-recovery-conf"]
        options += ["--dbname", primary.conninfo()]
        ours = release_tool("pg_basebackup").on_ours(*options, "--pgdata=ours")
        assert ours == release_tool("pg_basebackup").on_stock(*options, "--pgdata=stock")
        output_of(release.tool("pg_verifybackup"), home / "ours")
        settings = [
            (home / side / "postgresql.auto.conf").read_text() for side in ("stock", "ours")
        ]
        assert "primary_conninfo" in settings[0]
        assert_same_text(*settings)
        with new_cluster(release, template=home / "ours") as standby:
            assert standby.sql("SELECT pg_is_in_recovery(), sum(n) FROM item") == "t|50005000"


def test_pg_receivewal(release_tool, release_server, libraries, home):
    """It streams as the log is written, reports its position, and stops at Ctrl-C."""
    server = release_server

    def stream(library, directory):
        directory.mkdir()
        options = ["--synchronous", "--no-loop", "--directory", directory, "-d", server.conninfo()]
        with release_tool("pg_receivewal").start(library, *options) as process:
            wait_for_row(server, "pg_stat_replication WHERE state = 'streaming'")
            server.sql("SELECT pg_logical_emit_message(true, 'test', repeat('x', 1000000))")
            segment = server.sql("SELECT pg_walfile_name(pg_switch_wal())")
            end = server.sql("SELECT pg_logical_emit_message(true, 'test', 'in the next segment')")
            wait_for_row(server, f"pg_stat_replication WHERE flush_lsn >= '{end}'")
            process.send_signal(signal.SIGINT)
            output = process.communicate(timeout=30)
        assert filecmp.cmp(directory / segment, server.data / "pg_wal" / segment, shallow=False)
        return process.returncode, *(re.sub(rb".*not renaming.*\n", b"", text) for text in output)

    assert stream(libraries.ours, home / "ours") == (0, b"", b"")
    assert stream(libraries.stock, home / "stock") == (0, b"", b"")


def test_pg_recvlogical(release_tool, release_server, libraries):
    def changes(library):
        def run(*options):
            return release_tool("pg_recvlogical").run(library, "-d", conninfo, "-Sslot", *options)

        conninfo = release_server.fresh_database()
        run("--create-slot")
        end = release_server.sql(
            "CREATE TABLE item (id int PRIMARY KEY, name text)",
            "INSERT INTO item SELECT n, repeat('é', n) FROM generate_series(1, 500) n",
            "DELETE FROM item WHERE id = 7",
            "SELECT pg_current_wal_lsn()",
            dbname="fresh",
        )
        plain = ["--option=include-xids=0", "--option=skip-empty-xacts=1"]
        streamed = run("--start", "--no-loop", "--file=-", f"--endpos={end}", *plain)
        wait_for_row(release_server, "pg_replication_slots WHERE NOT active")
        run("--drop-slot")
        return streamed

    ours = changes(libraries.ours)
    assert ours.stdout.count("table public.item: INSERT") == 500
    assert ours.stdout.endswith("table public.item: DELETE: id[integer]:7\nCOMMIT\n")
    assert ours == changes(libraries.stock)


def test_pg_isready(release, release_tool, new_cluster, release_server, closed_port):
    def status(conninfo):
        return release_tool("pg_isready").compare("--dbname", conninfo, check=False).status

    assert status(release_server.conninfo()) == 0
    assert status(release_server.conninfo(user="nobody", dbname="absent")) == 0
    assert status(release_server.conninfo(port=closed_port)) == 2
    assert status(release_server.conninfo(sslmode="nonsense")) == 3
    assert status("nonsense=1") == 3
    standby = {"settings": {"hot_standby": "off"}, "files": {"standby.signal": ""}}
    with new_cluster(release, **standby) as recovering:
        assert status(recovering.conninfo()) == 1


def test_an_ecpg_program(release, tool, release_server, home):
    # Debian keeps ecpg apart from the other programs.
    ecpg = shutil.which("ecpg", path=f"{release.bindir}:/usr/bin") or missing("libecpg-dev")
    output_of(ecpg, "-o", home / "embedded.c", PROGRAMS / "embedded.pgc")
    include, lib = release.config("includedir"), release.config("libdir")
    flags = [f"-I{include}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lecpg"]
    output_of(CC, "-o", home / "embedded", home / "embedded.c", *flags)
    target = f"tcp:postgresql://127.0.0.1:{release_server.port}/fresh"
    run = tool(home / "embedded").compare(target, conninfo=release_server.fresh_database)
    assert run.stdout.splitlines() == [
        *["2 it's", "3 null", "2 columns, the last is name", "2 bytes, the last is 2"],
        *["1", "2", "3", "3 updated", "state 23505"],
    ]
    assert "duplicate key" in run.stderr
