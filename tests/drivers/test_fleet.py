"""One /etc/oxipq.conf, and no variable, for all that `oxipq-run` starts on a machine."""

import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from support.events import parse_events
from support.library import Library
from support.options import save
from support.project import output_of
from support.settings_file import as_default
from support.tree import observe
from support.waiting import wait_for_row
from web import gunicorn, php_fpm

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def launched(prefix, home):
    """Leaves it to the launcher to choose the library."""
    under = [*as_default(home / "oxipq.conf"), prefix / "bin/oxipq-run"]
    return {"under": under, "env": {"OXIPQ_CONFIG": None, "LD_LIBRARY_PATH": None}}


def ask(php, conninfo, sql):
    return php.get(PROGRAMS / "fleet.php", urlencode({"conninfo": conninfo, "sql": sql}))


def test_php_fpm_gets_its_settings_and_pg_dump_is_spared(
    driver, libraries, launched, server, installation, environment, home
):
    text = f"reply_timeout = 500ms\npool = 1\npool_idle = 1min\nlog = {home}/log\n"
    save(home / "oxipq.conf", f"{text}[program=pg_dump]\nreply_timeout = off\n")
    conninfo = server.fresh_database()
    with php_fpm(driver, libraries.ours, pool={"pm.max_children": 1}, **launched) as php:
        backends = {ask(php, conninfo, "SELECT pg_backend_pid()") for _ in range(3)}
        assert len(backends) == 1
        assert backends.pop().removeprefix("oxipq ").isdigit()
        assert "silent for 500ms" in ask(php, conninfo, "SELECT pg_sleep(30)")
        assert {line["pid"] for line in parse_events((home / "log").read_text())} == {
            *php.workers()
        }

    def dump_behind_a_lock():
        """The lock is held for several times the timeout."""
        psql = [installation.tool("psql"), "-Xq", conninfo]
        env = environment | {"OXIPQ_CONFIG": ""}
        with subprocess.Popen(psql, stdin=subprocess.PIPE, text=True, env=environment) as holder:
            print("BEGIN; LOCK item;", file=holder.stdin, flush=True)
            wait_for_row(server, "pg_locks WHERE relation = 'item'::regclass", "fresh")
            print("SELECT pg_sleep(3); COMMIT;", file=holder.stdin, flush=True)
            return observe(*launched["under"], installation.tool("pg_dump"), conninfo, env=env)

    server.sql("CREATE TABLE item (id int)", dbname="fresh")
    spared = dump_behind_a_lock()
    assert (spared.status, spared.libpqs) == (0, {libraries.ours.file.resolve()})
    save(home / "oxipq.conf", text)
    assert "silent for 500ms" in dump_behind_a_lock().stderr


def test_one_edit_turns_it_off(driver, libraries, launched, server, home):
    def libraries_of_new_workers(expected):
        with php_fpm(driver, expected, **launched) as php:
            yield ask(php, server.conninfo(), "SELECT ''").strip()
        app = {"application": "fleet:application", "options": [f"--pythonpath={PROGRAMS}"]}
        with gunicorn(driver, expected, conninfo=server.conninfo(), **app, **launched) as python:
            yield python.get("/")

    save(home / "oxipq.conf", "reply_timeout = 30s\n")
    assert list(libraries_of_new_workers(libraries.ours)) == ["oxipq", "oxipq"]
    save(home / "oxipq.conf", "reply_timeout = 30s\ndisable = on\n")
    libdir = Path(output_of("cc", "-print-file-name=libpq.so.5").strip()).resolve().parent
    system = Library("system", libdir, libraries.ours.includedir)
    assert list(libraries_of_new_workers(system)) == ["stock", "stock"]
