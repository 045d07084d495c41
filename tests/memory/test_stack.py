"""No call takes more than twice the stack that it takes in stock, or a kilobyte more."""

import re

import pytest

from support.compiler import scenarios
from support.project import CAPI_TESTS
from support.stack import MEASURES_THE_STACK, TLS
from support.symbols import exported_functions
from support.tls import PASSWORD, WITH_OPENSSL, write_files

pytestmark = MEASURES_THE_STACK

PLAIN = "sslmode=disable gssencmode=disable"


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(f"user=postgres {PLAIN}", id="trust"),
        pytest.param(f"user=by_md5 {PLAIN}", id="MD5"),
        pytest.param(f"user=by_scram {PLAIN}", id="SCRAM"),
        pytest.param(f"user=by_scram {TLS}", id="TLS"),
        pytest.param(f"user=by_cert sslcert=client.crt sslkey=client.key {TLS}", id="certificate"),
        pytest.param(f"user=postgres host=localhost {PLAIN}", id="name"),
    ],
)
def test_connecting(compare_stacks, tls_server, options):
    compare_stacks("connecting", "connect_every_way", f"{tls_server.conninfo()} {options}")


def test_looking_for_a_kerberos_ticket(compare_stacks, server, same_gssapi):
    compare_stacks("connecting", "connect_every_way", server.conninfo(), **same_gssapi)


def test_connecting_with_a_kerberos_ticket(compare_stacks, gss_server, ticket, same_gssapi):
    conninfo = gss_server.conninfo(gssencmode="require")
    compare_stacks("connecting", "connect_every_way", conninfo, **ticket, **same_gssapi)


def test_connecting_asynchronously(compare_stacks, server):
    conninfo = f"{server.conninfo(host='localhost', connect_timeout=10)} {PLAIN}"
    compare_stacks("connecting", "connect_every_way", conninfo, OXIPQ_ASYNC_CONNECT=1)


def test_connecting_with_no_files(compare_stacks, server):
    conninfo = server.conninfo(host=server.socket_directory, password="unused")
    compare_stacks("connecting", "connect_every_way", conninfo)


def test_connecting_to_a_service(compare_stacks):
    uri = "postgresql://?service=db&sslmode=disable&gssencmode=disable&target_session_attrs=primary"
    compare_stacks("connecting", "connect_every_way", uri)


@pytest.mark.parametrize(
    "options", ["dbname=absent", "host=/nonexistent", "service=absent", "sslmode=x", "colour=blue"]
)
def test_being_refused(compare_stacks, server, options):
    conninfo = f"{server.conninfo()} {PLAIN} {options}"
    compare_stacks("connecting", "connect_every_way", conninfo, IS_REFUSED=1)


@pytest.mark.parametrize("scenario", scenarios("memory/stack/session"))
@pytest.mark.parametrize(
    ("options", "env"),
    [(PLAIN, {}), (PLAIN, {"IS_TRACED": 1}), (TLS, {})],
    ids=["plain", "traced", "TLS"],
)
def test_a_session(compare_stacks, tls_server, scenario, options, env):
    compare_stacks("session", scenario, f"{tls_server.conninfo()} {options}", **env)


def test_every_function_is_measured(libraries):
    sources = (CAPI_TESTS / "memory/stack").glob("*.c")
    text = "".join(source.read_text() for source in sources)
    assert set(re.findall(r"MEASURED?\((\w+)\(", text)) == exported_functions(libraries.ours.file)


@pytest.mark.parametrize("way", ["Unix socket", "TCP"])
def test_the_smallest_thread_can_connect(program, server, way, same_gssapi):
    """Some builds of Kerberos overflow such a stack by themselves, so both use the same one."""
    connecting = program("memory/stack/connecting", "memory/stack/measure", flags=WITH_OPENSSL)
    conninfo = server.conninfo(host="127.0.0.1" if way == "TCP" else server.socket_directory)
    connecting.compare("on_the_smallest_thread", conninfo=conninfo, env=same_gssapi)


def test_the_smallest_thread_can_have_a_timeout_and_a_log(program, server, home):
    connecting = program("memory/stack/connecting", "memory/stack/measure", flags=WITH_OPENSSL)
    env = {"OXIPQ_REPLY_TIMEOUT": "1min", "OXIPQ_LOG": home / "log", "OXIPQ_LOG_SLOW": 0}
    connecting.on_ours("on_the_smallest_thread", conninfo=f"{server.conninfo()} {PLAIN}", env=env)
    assert '"event":"slow"' in (home / "log").read_text()


@pytest.mark.parametrize("source", ["password_file = {}/token", "password_command = cat token"])
def test_the_smallest_thread_can_have_a_settings_file(program, tls_server, home, source):
    connecting = program("memory/stack/connecting", "memory/stack/measure", flags=WITH_OPENSSL)
    write_files(home, {"conf": source.format(home).encode(), "token": PASSWORD.encode()})
    conninfo = f"{tls_server.conninfo(user='by_md5')} {PLAIN}"
    connecting.on_ours("on_the_smallest_thread", conninfo=conninfo, env={"OXIPQ_CONFIG": "conf"})
