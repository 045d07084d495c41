"""psqlODBC, built from Debian's source package with our pg_config. It needs pqexpbuffer.h."""

import getpass

import pytest

from cluster import SUPERUSER
from support.project import missing, output_of, require_command
from support.tree import Observed, Tree, observe

SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@pytest.fixture
def source(tmp_path):
    """Fetched from the machine's Debian mirror, with apt's lists kept apart from the system's."""
    apt = require_command("apt-get")
    sites = output_of(apt, "indextargets", "--format=$(SITE)", "Label: Debian").split()
    mirror = sites[0] if sites else missing("a Debian mirror in apt's lists")
    for name in "lists/partial", "parts":
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "sources.list").write_text(f"deb-src [signed-by={KEYRING}] {mirror} {SUITE} main\n")
    settings = {
        "Dir::Etc::SourceList": tmp_path / "sources.list",
        "Dir::Etc::SourceParts": tmp_path / "parts",
        "Dir::State::Lists": tmp_path / "lists",
        "Dir::Cache": tmp_path,
        "APT::Sandbox::User": getpass.getuser(),
    }
    options = [f"--option={name}={value}" for name, value in settings.items()]
    output_of(apt, *options, "update")
    output_of(apt, *options, "source", "psqlodbc", cwd=tmp_path)
    (source,) = tmp_path.glob("psqlodbc-*")
    return source


def test_psqlodbc_builds_and_runs_a_query(prefix, source, server, environment):
    tree, isql = Tree(prefix), require_command("isql")
    output_of(require_command("autoreconf"), "--install", cwd=source)
    options = [
        f"--with-libpq={prefix}/bin/pg_config",
        "--with-unixodbc=__without_odbc_config",
        "CFLAGS=-O0 -Werror=implicit-function-declaration",
        f"LDFLAGS=-Wl,-rpath,{prefix}/lib",
    ]
    output_of("./configure", *options, cwd=source)
    output_of("make", "--jobs=2", "psqlodbcw.la", cwd=source, MAKEFLAGS="")
    included = (source / ".deps/psqlodbcw_la-connection.Plo").read_text()
    assert f"{prefix}/include/internal/pqexpbuffer.h" in included

    driver = f"Driver={source}/.libs/psqlodbcw.so"
    target = f"Servername=127.0.0.1;Port={server.port};Database=postgres;Username={SUPERUSER}"
    query = "SELECT n, repeat('x', n) FROM generate_series(1, 2) n\n"
    run = observe(isql, "-b", "-v", "-d,", "-k", f"{driver};{target}", env=environment, stdin=query)
    assert run == Observed(0, "1,x\n2,xx\n", "", {tree.library})
