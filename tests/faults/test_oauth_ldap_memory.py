"""Running out of memory during an OAuth login or an LDAP lookup is an error, never an abort."""

import pytest

from support.directory import SUFFIX, slapd
from support.oauth import DISCOVERY, TOKEN, Issuer, Reply, oauth_cluster, refusal
from support.options import save

pytestmark = pytest.mark.no_valgrind("it has a malloc of its own")

ENOUGH = 2000
CURL_NAMES = ["libcurl.so.4", "libcurl-gnutls.so.4"]
LDAP_NAMES = ["libldap.so.2", "libldap-2.5.so.0", "libldap_r-2.4.so.2"]


@pytest.fixture
def sweep(program, libraries, home):
    def sweep(expected, conninfo, broken_libraries=()):
        for name in broken_libraries:
            save(home / name, "")
        env = {"PGOAUTHDEBUG": "UNSAFE", "LD_LIBRARY_PATH": f"{libraries.ours.libdir}:{home}"}
        conninfo += " sslmode=disable gssencmode=disable"
        program("faults/own_allocations").on_ours(expected, conninfo=conninfo, env=env)

    return sweep


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def alice(new_cluster, pg18, shared_directory, issuer):
    with oauth_cluster(new_cluster, pg18, shared_directory, issuer.url) as cluster:
        client = {"oauth_client_id": "app", "oauth_client_secret": "secret"}
        yield cluster.conninfo(user="alice", oauth_issuer=issuer.url, **client)


@pytest.mark.parametrize(
    ("path", "reply", "expected"),
    [
        ("/token", TOKEN, ""),
        ("/device", refusal("invalid_scope", "d\u00e9j\u00e0 vu"), "failed to obtain device"),
        (DISCOVERY, Reply(b'{"a": "\\/", nonsense}'), "failed to parse"),
        (DISCOVERY, Reply({}, headers={"Content-Length": "-1"}), "failed to fetch"),
    ],
    ids=["granted", "refused", "malformed", "libcurl's error"],
)
def test_each_allocation_of_the_device_flow(sweep, issuer, alice, path, reply, expected):
    issuer.reset()
    issuer.replies |= {"/token": [TOKEN], path: [reply]}
    issuer.replies = {path: replies * ENOUGH for path, replies in issuer.replies.items()}
    sweep(expected, alice)


def test_each_allocation_without_libcurl(sweep, alice):
    sweep("no OAuth flows are available (could not load library", alice, CURL_NAMES)


@pytest.fixture(scope="module")
def directory_port(tmp_path_factory, server):
    entries = {"live": [server.conninfo()], "odd": ["colour=red"]}
    with slapd(tmp_path_factory.mktemp("slapd"), entries) as port:
        yield port


@pytest.mark.parametrize(
    ("name", "expected", "broken_libraries"),
    [
        ("live", "", []),
        ("odd", "invalid connection option", []),
        ("(", "lookup on LDAP server failed", []),
        ("live", "could not load library", LDAP_NAMES),
    ],
    ids=["found", "unknown option", "libldap's error", "no libldap"],
)
def test_each_allocation_of_a_lookup(sweep, home, directory_port, name, expected, broken_libraries):
    url = f"ldap://127.0.0.1:{directory_port}/{SUFFIX}?description?one?(cn={name})"
    save(home / ".pg_service.conf", f"[s]\n{url}\n")
    sweep(expected, "service=s", broken_libraries)
