"""Fixtures, on top of those in tests/. CONTRIBUTING.md is the introduction."""

import os
import shutil
from pathlib import Path

import pytest

from bench.shop import SHOP, create_shop
from support.program import Program
from support.tls import PASSWORD

collect_ignore = [] if os.environ.get("WHEEL") else ["test_through_the_wheel.py"]


@pytest.fixture(scope="session", autouse=True)
def built():
    """Where the Makefile has put the drivers."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert "DRIVERS" in os.environ, "run these tests with `make test-drivers`"
    assert not routes, "run these tests under tests/drivers/loopback-only"
    return Path(os.environ["DRIVERS"])


@pytest.fixture(scope="session")
def newer_pgbouncer(built, shared_directory):
    """A copy that the server's account can read."""
    copy = shutil.copytree(built / "pgbouncer", shared_directory / "pgbouncer", symlinks=True)
    return copy / "pgbouncer"


@pytest.fixture
def driver(libraries, environment):
    """`driver(executable, library)` is a program that finds that library when it asks for libpq."""
    # Made-up host names fail without a question to the name server.
    environment = {**environment, "LANG": "C.UTF-8", "RES_OPTIONS": "attempts:0"}

    def driver(executable, library):
        # Stock's directory also has its own libxml2, libstdc++ and more, so it stays off the path.
        return Program(executable, libraries, environment, preload=library.name == "stock")

    return driver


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
def shop(tls_server):
    """The variables that lead bench/applications to a new database, over TLS with SCRAM."""
    create_shop(tls_server, "by_scram")
    login = {"PGDATABASE": SHOP, "PGUSER": "by_scram", "PGPASSWORD": PASSWORD}
    return {"PGHOST": "127.0.0.1", "PGPORT": tls_server.port, **login}
