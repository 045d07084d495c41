"""A short program in each language must print programs/NAME.out, on stock and on ours."""

import socket
import subprocess
import time
from pathlib import Path

import pytest

from cluster import SUPERUSER, TIMEOUT, as_server, format_conninfo, free_port
from support.project import require_command
from support.tls import PASSWORD

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(params=["stock", "ours"])
def library(request, libraries):
    return getattr(libraries, request.param)


@pytest.fixture(params=["socket", "tls"])
def conninfo(request, tls_server, pki, home):
    """An empty database, over the Unix socket or over verified TLS with SCRAM."""
    plain = tls_server.fresh_database(host=tls_server.socket_directory)
    if request.param == "socket":
        return plain
    tls_server.sql("ALTER DATABASE fresh OWNER TO by_scram")
    (home / "root.crt").write_bytes(pki.root.pem)
    security = {"sslmode": "verify-full", "sslrootcert": "root.crt", "channel_binding": "require"}
    return tls_server.conninfo(dbname="fresh", user="by_scram", password=PASSWORD, **security)


@pytest.fixture
def pgbouncer(server, shared_directory):
    """The conninfo of an empty database, under a name that only PgBouncer knows."""
    server.fresh_database()
    port = free_port()
    (shared_directory / "users.txt").write_text(f'"{SUPERUSER}" "{PASSWORD}"\n')
    (shared_directory / "pgbouncer.ini").write_text(
        f"[databases]\npooled = host=127.0.0.1 port={server.port} dbname=fresh\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users.txt\n"
    )
    command = as_server(require_command("pgbouncer"), "pgbouncer.ini")
    with subprocess.Popen(command, cwd=shared_directory) as process:
        try:
            wait_until_listening(port)
            address = {"host": "127.0.0.1", "port": port, "dbname": "pooled"}
            yield format_conninfo({**address, "user": SUPERUSER, "password": PASSWORD})
        finally:
            process.kill()


def wait_until_listening(port):
    deadline = time.monotonic() + TIMEOUT
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert time.monotonic() < deadline, "PgBouncer did not start"
        time.sleep(0.01)


@pytest.fixture
def check(driver, library, libraries, prefix):
    """On ours it follows the recipes, and starts the program with oxipq-run."""

    def check(name, executable, *arguments, env=None, **options):
        options["env"] = env or {}
        if library is libraries.ours:
            options["under"] = [prefix / "bin/oxipq-run"]
            options["env"] |= {"LD_LIBRARY_PATH": None}
        run = driver(executable, library).run(library, *arguments, **options)
        assert (run.stdout, run.stderr) == ((PROGRAMS / f"{name}.out").read_text(), "")

    return check


@pytest.mark.parametrize("implementation", ["python", "c"])
def test_psycopg3(check, built, conninfo, implementation):
    command = built / "venv/bin/python", PROGRAMS / "psycopg3.py"
    check("psycopg3", *command, conninfo=conninfo, env={"PSYCOPG_IMPL": implementation})


def test_psycopg3_through_pgbouncer(check, built, pgbouncer):
    check("psycopg3", built / "venv/bin/python", PROGRAMS / "psycopg3.py", conninfo=pgbouncer)


@pytest.mark.parametrize(
    ("interpreter", "script"),
    [("ruby", "pg.rb"), ("perl", "dbd_pg.pl"), ("php", "pgsql.php"), ("php", "pdo.php")],
)
def test_debian_package(check, conninfo, interpreter, script):
    # Another interpreter on the PATH would not see Debian's packages.
    executable = require_command(f"/usr/bin/{interpreter}")
    check(Path(script).stem, executable, PROGRAMS / script, conninfo=conninfo)


def test_libpqxx(check, built, conninfo):
    check("pqxx", built / "pqxx", conninfo=conninfo)


def test_diesel(check, built, conninfo):
    check("diesel", built / "diesel/debug/diesel-program", conninfo=conninfo)
