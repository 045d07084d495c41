"""The rule of test_stack.py, for GSSAPI and for the rarer paths of TLS."""

import pytest

from support.compiler import scenarios
from support.kerberos import USER
from support.stack import MEASURES_THE_STACK, TLS, deepest
from support.tls import PASSWORD, WITH_OPENSSL, write_files

pytestmark = MEASURES_THE_STACK

GSS_ENCRYPTION = "gssencmode=require"
CLIENT = "user=by_cert sslcert=client.crt"


@pytest.fixture
def verified(connection_files, tls_server, pki, home):
    client = pki.root.issue("by_cert")
    contents = {
        "client.crt": client.pem,
        "locked.key": client.key_file(password=PASSWORD),
        "root.crl": pki.root.revoke(),
        "stranger.crt": pki.stranger.pem,
    }
    write_files(home, contents)
    return f"{tls_server.conninfo()} {TLS}"


@pytest.fixture
def compare_gss(compare_stacks, gss_server, ticket, same_gssapi):
    def compare_gss(source, scenario, options, **env):
        conninfo = f"{gss_server.conninfo()} {options}"
        compare_stacks(source, scenario, conninfo, **ticket, **same_gssapi, **env)

    return compare_gss


@pytest.mark.parametrize(
    "options",
    [
        pytest.param("sslmode=require sslrootcert=absent.crt", id="unverified"),
        pytest.param("ssl_max_protocol_version=TLSv1.2", id="TLS 1.2"),
        pytest.param("sslnegotiation=direct sslcrl=root.crl sslkeylogfile=log", id="direct"),
        pytest.param(f"{CLIENT} sslkey=locked.key sslpassword={PASSWORD}", id="locked key"),
    ],
)
def test_connecting_with_tls(compare_stacks, verified, openssl, options):
    compare_stacks("connecting", "connect_every_way", f"{verified} {options}", **openssl)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param("sslrootcert=stranger.crt", id="wrong root"),
        pytest.param("host=other.test hostaddr=127.0.0.1", id="wrong name"),
        pytest.param(f"{CLIENT} sslkey=locked.key sslpassword=wrong", id="wrong passphrase"),
    ],
)
def test_failing_with_tls(program, verified, openssl, options):
    """Only the deepest calls compare: we free the failed session in PQfinish, and stock earlier."""
    connecting = program("memory/stack/connecting", "memory/stack/measure", flags=WITH_OPENSSL)
    env = {"LD_BIND_NOW": 1, "IS_REFUSED": 1, **openssl}
    ours, stock = (
        max(deepest(run("connect_every_way", conninfo=f"{verified} {options}", env=env)).values())
        for run in (connecting.on_ours, connecting.on_stock)
    )
    assert ours <= 2 * stock


@pytest.mark.parametrize(
    "options",
    [GSS_ENCRYPTION, f"user={USER} gssencmode=disable sslmode=disable"],
    ids=["encryption", "authentication"],
)
def test_connecting_with_gssapi(compare_gss, options):
    compare_gss("connecting", "connect_every_way", options)


def test_failing_with_gssapi(compare_gss):
    options = f"{GSS_ENCRYPTION} krbsrvname=absent"
    compare_gss("connecting", "connect_every_way", options, IS_REFUSED=1)


@pytest.mark.parametrize("scenario", scenarios("memory/stack/session"))
def test_a_session_under_gssapi(compare_gss, scenario):
    compare_gss("session", scenario, GSS_ENCRYPTION)
