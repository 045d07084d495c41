"""Running out of memory while TLS or GSSAPI is set up is an error, never an abort."""

import pytest

from support.kerberos import USER, packet_relay
from support.tls import PASSWORD, WITH_OPENSSL, write_files

pytestmark = pytest.mark.no_valgrind("it has a malloc of its own")

VERIFIED = "sslmode=verify-full sslrootcert=root.crt gssencmode=disable"
CLIENT = "user=by_cert sslcert=client.crt"
# With the caches on, only the first connection would build a context and parse the roots.
COLD = {"OXIPQ_CACHES": 0}


@pytest.fixture
def starved(program):
    return program("faults/encryption", flags=WITH_OPENSSL)


@pytest.fixture
def verified(tls_server, pki, home):
    client = pki.root.issue("by_cert")
    files = {
        "root.crt": pki.root.pem,
        "stranger.crt": pki.stranger.pem,
        "root.crl": pki.root.revoke(),
        "client.crt": client.pem,
        "locked.key": client.key_file(password=PASSWORD),
    }
    write_files(home, files)
    return f"{tls_server.conninfo()} {VERIFIED}"


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        (f"{CLIENT} sslkey=locked.key sslpassword={PASSWORD} sslkeylogfile=log", "encrypted"),
        (f"{CLIENT} sslkey=absent:key", "could not load SSL engine"),
        ("sslrootcert=stranger.crt", "certificate verify failed"),
        ("host=other.test hostaddr=127.0.0.1", "(and 1 other name) does not match"),
    ],
    ids=["locked key", "no engine", "wrong root", "wrong name"],
)
def test_each_allocation_of_tls(starved, verified, options, outcome):
    starved.on_ours("starve_the_library", outcome, conninfo=f"{verified} {options}", env=COLD)


def test_each_allocation_of_revocation_and_channel_binding(starved, verified):
    options = f"sslcrl=root.crl user=by_scram password={PASSWORD} channel_binding=require"
    starved.on_ours("starve_the_library", "encrypted", conninfo=f"{verified} {options}")


def test_openssl_runs_out_too(starved, verified):
    starved.on_ours("starve_openssl_too", "encrypted", 120, conninfo=verified)


def test_a_shortage_leaves_no_damaged_root_in_the_cache(starved, verified):
    starved.on_ours("recover_from_a_shortage", "encrypted", 250, conninfo=verified)


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({"gssencmode": "require"}, "encrypted"),
        ({"gssencmode": "disable", "sslmode": "disable"}, "encrypted"),
        ({"gssencmode": "require", "krbsrvname": "absent"}, "not found in Kerberos database"),
    ],
    ids=["encryption", "authentication", "no such service"],
)
def test_each_allocation_of_gssapi(starved, gss_server, ticket, options, outcome):
    conninfo = gss_server.conninfo(user=USER, **options)
    starved.on_ours("starve_the_library", outcome, conninfo=conninfo, env=ticket)


def test_each_allocation_of_a_bad_gssapi_packet(starved, gss_server, ticket):
    with packet_relay(gss_server.port, meddle=lambda previous, _: previous) as relay:
        conninfo = relay.conninfo(gssencmode="require")
        starved.on_ours("starve_the_library", "GSSAPI unwrap error", conninfo=conninfo, env=ticket)


def test_each_allocation_when_gssapi_does_not_load(starved, libraries, gss_server, home):
    (home / "libgssapi_krb5.so.2").touch()
    env = {"LD_LIBRARY_PATH": f"{libraries.ours.libdir}:{home}"}
    conninfo = gss_server.conninfo(gssencmode="require")
    starved.on_ours("starve_the_library", "could not load library", conninfo=conninfo, env=env)
