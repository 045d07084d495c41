"""The handles that PQgetssl and PQgetgssctx lend last as long as stock's."""

import pytest

from support.kerberos import USER
from support.tls import WITH_OPENSSL, write_files

TLS = "gssencmode=disable sslmode=require"
CHANNELS = {
    "TLS": TLS,
    "GSSAPI encryption": "gssencmode=require",
    "GSSAPI login": f"user={USER} gssencmode=disable sslmode=disable",
    "GSSAPI login over TLS": f"user={USER} {TLS}",
}


@pytest.fixture
def compare(program, gss_server, ticket, home, pki):
    write_files(home, {"root.crt": pki.root.pem, "stranger.crt": pki.stranger.pem})

    def compare(scenario, options):
        handles = program("encryption/encryption_handles", flags=WITH_OPENSSL)
        handles.compare(scenario, conninfo=f"{gss_server.conninfo()} {options}", env=ticket)

    return compare


@pytest.mark.parametrize("channel", CHANNELS)
def test_through_a_session(compare, channel):
    compare("through_a_session", CHANNELS[channel])


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("reason", ["dbname=absent", "target_session_attrs=standby"])
def test_after_a_refused_login(compare, channel, reason):
    compare("after_a_refusal", f"{CHANNELS[channel]} {reason}")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(f"{TLS} sslrootcert=stranger.crt", id="wrong root"),
        pytest.param(
            f"{TLS} sslmode=verify-full sslrootcert=root.crt host=other.test hostaddr=127.0.0.1",
            id="wrong name",
        ),
        pytest.param("gssencmode=require krbsrvname=absent", id="no such service"),
        pytest.param("gssencmode=require krbsrvname=foreign", id="wrong key"),
        pytest.param(f"{CHANNELS['GSSAPI login']} krbsrvname=foreign", id="wrong key in a login"),
    ],
)
def test_after_a_failed_handshake(compare, options):
    compare("after_a_refusal", options)
