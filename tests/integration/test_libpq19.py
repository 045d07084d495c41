"""What libpq 19 changes, compared with that library. OAuth is in test_oauth_19.py."""

import re

import pytest

from support import wire
from support.listener import Listener
from support.logins import Logins
from support.options import save
from support.project import ROOT, output_of
from support.scripted import ScriptedServer
from support.tree import Tree

pytestmark = pytest.mark.no_valgrind("it has a malloc of its own")


@pytest.fixture
def changes(program19):
    return program19("integration/libpq19", "support/intercept/heap")


@pytest.fixture
def logins(program19):
    return Logins(program19("connection/login", "support/intercept/resolver"))


def test_all_reports_of_the_version_agree(changes, prefix):
    assert changes.compare("version").stdout == "PQlibVersion(): 190000\n"
    tree = Tree(prefix)
    assert tree.pg_config("--version") == ["PostgreSQL 19.0"]
    assert tree.pkg_config("--modversion") == ["19.0"]
    macros = output_of("cc", "-E", "-dM", prefix / "include/pg_config.h")
    assert dict(re.findall(r"#define PG_(\w*VERSION\w*) (.*)", macros)) == {
        "VERSION": '"19.0"',
        "VERSION_NUM": "190000",
        "VERSION_STR": '"PostgreSQL 19.0 (oxipq)"',
        "MAJORVERSION": '"19"',
        "MAJORVERSION_NUM": "19",
        "MINORVERSION_NUM": "0",
    }
    for page, words in [
        (prefix / "include/libpq-fe.h", "a replacement for libpq 19."),
        (ROOT / "README.md", "the whole API of version 19,"),
        (ROOT / "docs/compatibility.md", "reports version 19.0,"),
        (ROOT / "docs/installing.md", "`PostgreSQL 19.0`"),
    ]:
        assert words in page.read_text()


def test_the_thread_lock_can_be_read(changes):
    changes.compare("thread_lock")


def test_the_option_table(changes):
    lines = changes.compare("option_table").stdout.splitlines()
    assert len(lines) == 51
    assert lines[49] == "oauth_ca_file PGOAUTHCAFILE - OAuth-CA-File '' 64"


def test_the_sources_of_oauth_ca_file(changes, home):
    save(home / ".pg_service.conf", "[s]\noauth_ca_file=service\n")
    conninfos = ["", "oauth_ca_file=keyword", "postgres://?oauth_ca_file=uri", "service=s"]
    run = changes.compare("oauth_ca_file", *conninfos, env={"PGOAUTHCAFILE": "variable"})
    assert run.stdout.split() == ["variable", "keyword", "uri", "service"]


@pytest.mark.parametrize(
    ("minor", "message"),
    [(9999, 'requested "grease" protocol version 3.9999'), (9998, "higher-numbered version")],
)
def test_a_server_that_offers_a_reserved_version(logins, minor, message):
    def script(client):
        client.read_startup()
        client.send(wire.message("v", wire.int32(wire.PROTOCOL_3_0 + minor), wire.int32(0)))
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        conninfos = [peer.conninfo(max_protocol_version=limit) for limit in ("3.0", "latest")]
        for outcome in logins.compare(*conninfos):
            assert message in outcome.error


@pytest.mark.parametrize("columns", [0, 1, 2])
def test_a_probe_must_return_one_column(logins, columns):
    def script(client):
        client.read_startup()
        version = wire.parameter_status("server_version", "13.0")
        client.send(wire.authentication(), version, wire.backend_key(), wire.ready())
        no = b"off" if client.read_until("Q").startswith(b"SHOW") else b"f"
        reply = wire.row_description(*"a" * columns), wire.data_row(*[no] * columns)
        client.send(*reply, wire.command_complete("X"), wire.ready())
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        conninfos = [peer.conninfo(target_session_attrs=kind) for kind in ("read-write", "primary")]
        writable, primary = logins.compare(*conninfos)
    assert writable.ok == primary.ok == (columns == 1)
    assert ('"SHOW transaction_read_only" failed' in writable.error) == (columns != 1)
    assert ('"SELECT pg_is_in_recovery()" failed' in primary.error) == (columns != 1)


class BindRecorder(Listener):
    def __init__(self):
        super().__init__()
        self.requests = []

    def serve(self, client):
        self.requests.append(client.recv(100))


def test_ldap_lookups_use_version_3(logins, home):
    """The oracle is built without LDAP, so RFC 4511, 4.2 is the reference."""
    with BindRecorder() as directory:
        url = f"ldap://127.0.0.1:{directory.port}/o=test?description?one?(cn=a)"
        save(home / ".pg_service.conf", f"[s]\n{url}\n")
        logins.on_ours("service=s")
    # A BindRequest of seven bytes: the version, no name, and an empty simple password.
    assert [request[5:] for request in directory.requests] == [b"\x60\7\2\1\3\4\0\x80\0"]


def test_running_out_of_memory_in_the_password_file_fails_the_connection(changes, server, home):
    save(home / ".pgpass", f"#{'x' * 1_000_000}\n*:*:*:*:unused\n")
    run = changes.compare("connect_short_of_memory", 500_000, conninfo=server.conninfo())
    assert run.stdout == "out of memory\n"


def test_mule_internal_stays_for_older_servers(changes, server):
    assert changes.on_stock("mule_internal_by_name").stdout == "-1\n"
    assert changes.on_ours("mule_internal_by_name").stdout == "7\n"
    server.sql("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    try:
        changes.on_ours("mule_internal_on_a_server", conninfo=server.conninfo(dbname="latin"))
    finally:
        server.sql("DROP DATABASE latin (FORCE)")
