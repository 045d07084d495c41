"""Which servers' certificates are trusted, and that no cache outlives its source."""

import os

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519

from support.certificates import Identity, rsa_key
from support.project import output_of
from support.tls import PASSWORD, ROLES, RULES, WITH_OPENSSL, hashed_name, server_files, write_files

TRUSTED = "encrypted"
UNTRUSTED = "certificate verify failed"
MISMATCH = "does not match host name"


@pytest.fixture(scope="module")
def presenting(new_cluster, pki):
    """`presenting(identity, *chain)` is a server with that certificate."""

    def presenting(*chain):
        for name, contents in server_files(*chain).items():
            cluster.write_file(name, contents)
        cluster.restart()
        return cluster

    with new_cluster(hba=RULES, files=server_files(pki.server), settings={"ssl": "on"}) as cluster:
        cluster.sql(*ROLES)
        yield presenting


def verified(cluster, **options):
    return cluster.conninfo(**{"sslmode": "verify-full", "sslrootcert": "root.crt", **options})


NAMES = {
    "common name": (
        "db.test",
        [],
        {"DB.Test": TRUSTED, "db.test.": MISMATCH, "other.test": 'for \\"db.test\\" does not'},
    ),
    "alternatives override": (
        "db.test",
        ["one.test", "*.wild.test", "192.0.2.1", "2001:db8::1"],
        {
            "db.test": "(and 3 other names)",
            "one.test": TRUSTED,
            "a.WILD.test": TRUSTED,
            "wild.test": MISMATCH,
            "a.b.wild.test": MISMATCH,
            "192.0.2.1": TRUSTED,
            "192.0.513": TRUSTED,
            "192.0.2.2": MISMATCH,
            "2001:DB8:0::1": TRUSTED,
            "2001:db8::1/128": MISMATCH,
            "::ffff:192.0.2.1": MISMATCH,
            "": "host name must be specified",
        },
    ),
    "address as common name": (
        "192.0.2.1",
        ["db.test"],
        {"192.0.2.1": TRUSTED, "192.0.2.2": "(and 1 other name)"},
    ),
    "addresses only": (
        "db.test",
        ["2001:db8::1"],
        {"db.test": TRUSTED, "192.0.2.1": 'for \\"2001:db8::1\\" does not'},
    ),
    "embedded NUL": ("db.test\0.evil.test", [], {"db.test": "contains embedded null"}),
    "no name": (None, [], {"db.test": "could not get server's host name"}),
}


@pytest.mark.parametrize(("common_name", "names", "hosts"), NAMES.values(), ids=NAMES)
def test_names(attempts, presenting, pki, common_name, names, hosts):
    cluster = presenting(pki.root.issue(common_name, names))
    attempts.expect(
        *((verified(cluster, host=host, hostaddr="127.0.0.1"), hosts[host]) for host in hosts),
        (verified(cluster, sslmode="verify-ca"), TRUSTED),
    )


@pytest.mark.parametrize("days", [(-2, -1), (1, 2)], ids=["expired", "not yet valid"])
def test_validity(attempts, presenting, pki, days):
    cluster = presenting(pki.root.issue("127.0.0.1", days=days))
    attempts.expect(
        (verified(cluster), UNTRUSTED),
        (verified(cluster, sslmode="require"), UNTRUSTED),
        (cluster.conninfo(sslmode="require"), TRUSTED),
    )


def test_intermediates(attempts, presenting, pki, home):
    middle = pki.root.issue("middle", is_authority=True)
    cluster = presenting(middle.issue("127.0.0.1"), middle)
    files = {
        "middle.crt": middle.pem,
        "whole.crl": pki.root.revoke() + middle.revoke(),
        "partial.crl": middle.revoke(),
        "revoked.crl": pki.root.revoke(middle) + middle.revoke(),
    }
    write_files(home, files)
    attempts.expect(
        (verified(cluster), TRUSTED),
        (verified(cluster, sslrootcert="middle.crt"), UNTRUSTED),
        (verified(cluster, sslcrl="whole.crl"), TRUSTED),
        (verified(cluster, sslcrl="partial.crl"), UNTRUSTED),
        (verified(cluster, sslcrl="revoked.crl"), UNTRUSTED),
    )


@pytest.mark.parametrize(
    ("key", "signature", "outcome"),
    [
        (lambda: None, {"digest": hashes.SHA384()}, TRUSTED),
        (rsa_key, {"digest": hashes.SHA512(), "pss": True}, TRUSTED),
        (ed25519.Ed25519PrivateKey.generate, {}, "could not find digest for NID UNDEF"),
    ],
    ids=["ECDSA with SHA-384", "RSA-PSS", "Ed25519"],
)
def test_channel_binding_follows_the_signature(attempts, presenting, key, signature, outcome):
    cluster = presenting(Identity.root("root", key()).issue("server", **signature))
    options = {"user": "by_scram", "password": PASSWORD, "channel_binding": "require"}
    attempts.expect((cluster.conninfo(**options), outcome))


def test_root_files(attempts, tls_server, pki, home):
    files = {
        "bundle.crt": b"comment\n" + pki.stranger.pem * 2 + pki.root.key_file() + pki.root.pem,
        "windows.crt": b"\xef\xbb\xbf" + pki.root.pem.replace(b"\n", b"\r\n"),
        "with-list.crt": pki.root.pem + pki.root.revoke(pki.server),
        "unknown.crt": pki.stranger.pem + pki.stranger.pem.replace(b"CERT", b"X") + pki.root.pem,
        "damaged.crt": pki.root.pem + pki.stranger.pem.replace(b"\nMII", b"\nAAA"),
        "empty.crt": b"",
        "cut.crt": pki.root.pem + pki.stranger.pem[:200],
        "barely begun.crt": pki.root.pem + pki.stranger.pem[:30],
    }
    write_files(home, files)
    for verdict in ["trust", "reject"]:
        marking = ["-in", "root.crt", f"-add{verdict}", "serverAuth", "-out", f"{verdict}.crt"]
        output_of("openssl", "x509", *marking, cwd=home)
    outcomes = {
        "bundle.crt": TRUSTED,
        "windows.crt": TRUSTED,
        "with-list.crt": TRUSTED,
        "unknown.crt": TRUSTED,
        "trust.crt": TRUSTED,
        "reject.crt": UNTRUSTED,
        "empty.crt": "no certificate or crl found",
        "cut.crt": "could not read root certificate file",
        "barely begun.crt": "could not read root certificate file",
        "damaged.crt": "could not read root certificate file",
        ".": "could not read root certificate file",
        "absent.crt": "does not exist",
    }
    attempts.expect(*((verified(tls_server, sslrootcert=n), outcomes[n]) for n in outcomes))


def test_paths_need_not_be_utf8(attempts, tls_server, pki, home):
    write_files(home, {os.fsdecode(b"\xff.crt"): pki.root.pem})
    uri = f"postgres://postgres@127.0.0.1:{tls_server.port}?sslmode=verify-full"
    env = {"PGSSLROOTCERT": os.fsdecode(b"\xff.crt"), "PGSSLCRL": os.fsdecode(b"\xff.crl")}
    attempts.expect((uri, TRUSTED), **env)


def test_files_in_the_home_directory(attempts, tls_server, pki, home):
    write_files(home, {"revoked.crl": pki.root.revoke(pki.server)})
    conninfo = verified(tls_server, sslrootcert=None)
    attempts.expect(
        ("!rm -rf .postgresql && mkdir .postgresql", "done"),
        (conninfo, '.postgresql/root.crt\\" does not exist'),
        ("!cp root.crt .postgresql", "done"),
        (conninfo, TRUSTED),
        ("!cp revoked.crl .postgresql/root.crl", "done"),
        (conninfo, UNTRUSTED),
        (f"{conninfo} sslcrl=absent.crl", TRUSTED),
    )


def test_system_roots(attempts, tls_server, pki, home):
    write_files(home, {f"roots/{hashed_name(pki.root, home)}.0": pki.root.pem})
    conninfo = tls_server.conninfo(sslrootcert="system")
    for file, directory, outcome in [
        ("root.crt", "absent", TRUSTED),
        ("stranger.crt", "roots", TRUSTED),
        ("absent", "roots", TRUSTED),
        ("stranger.crt", "absent", UNTRUSTED),
    ]:
        attempts.expect((conninfo, outcome), SSL_CERT_FILE=file, SSL_CERT_DIR=directory)


def test_unlike_in_stock_a_revocation_list_applies_to_system_roots(attempts, tls_server, pki, home):
    write_files(home, {"revoked.crl": pki.root.revoke(pki.server)})
    conninfo = tls_server.conninfo(sslrootcert="system", sslcrl="revoked.crl")
    env = {**attempts.env, "SSL_CERT_FILE": "root.crt"}
    assert UNTRUSTED in attempts.program.on_ours("attempt", stdin=conninfo, env=env).stdout
    assert TRUSTED in attempts.program.on_stock("attempt", stdin=conninfo, env=env).stdout


@pytest.mark.parametrize(
    "source", ["sslrootcert", "system file", "system directory", "sslcrl", "sslcrldir"]
)
def test_a_change_of_the_same_size_and_time_takes_effect(attempts, tls_server, pki, home, source):
    stem = hashed_name(pki.root, home)
    roots = pki.stranger.pem + pki.root.pem, pki.stranger.pem
    lists = pki.root.revoke(), pki.root.revoke(pki.server)
    (before, after), path, options = {
        "sslrootcert": (roots, "changing/roots", {"sslrootcert": "changing/roots"}),
        "system file": (roots, "changing/system", {"sslrootcert": "system"}),
        "system directory": (roots, f"changing/{stem}.0", {"sslrootcert": "system"}),
        "sslcrl": (lists, "changing/list", {"sslcrl": "changing/list"}),
        "sslcrldir": (lists, f"changing/{stem}.r0", {"sslcrldir": "changing"}),
    }[source]
    write_files(home, {"before": before.ljust(4096, b"\n"), "after": after.ljust(4096, b"\n")})
    write_files(home, {path: b""})

    def overwrite_with(name):
        return f"!cat {name} > {path} && touch --reference=before {path}", "done"

    conninfo = verified(tls_server, **options)
    attempts.expect(
        overwrite_with("before"),
        (conninfo, TRUSTED),
        (conninfo, TRUSTED),
        overwrite_with("after"),
        (conninfo, "SSL error"),
        # Nothing of this has reached the store that other connections share.
        (verified(tls_server), TRUSTED),
        overwrite_with("before"),
        (conninfo, TRUSTED),
        SSL_CERT_FILE="changing/system",
        SSL_CERT_DIR="changing",
    )


def test_an_empty_directory_of_lists_refuses_everybody(attempts, tls_server):
    attempts.expect((verified(tls_server, sslcrldir="absent"), UNTRUSTED))


@pytest.mark.parametrize(
    ("options", "caches", "shared"),
    [
        ({}, None, ["context", "certificate", "store"]),
        ({}, "0", []),
        ({"sslcrl": "root.crl"}, None, ["context", "certificate"]),
        ({"sslrootcert": "system"}, None, ["context", "certificate"]),
        ({"sslrootcert": "with-list.crt"}, None, ["context", "certificate", "store"]),
        ({"sslrootcert": "with-text.crt"}, None, ["context", "certificate", "store"]),
    ],
)
def test_what_connections_share(program, tls_server, pki, home, options, caches, shared):
    root, revoked = pki.root.pem, pki.root.revoke()
    write_files(home, {"root.crt": root, "root.crl": revoked, "with-list.crt": root + revoked})
    write_files(home, {"with-text.crt": (b"Some words.\n" * 50).join([b"", root, root, b""])})
    env = {"OXIPQ_CACHES": caches, "SSL_CERT_FILE": "root.crt"}
    sharing = program("encryption/tls_sharing", flags=WITH_OPENSSL)
    run = sharing.on_ours("sharing", conninfo=verified(tls_server, **options), env=env)
    assert run.stdout.split() == shared
