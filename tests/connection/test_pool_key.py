"""OXIPQ_POOL: only an identical connect gets a kept backend."""

import pytest

from support.events import parse_events
from support.kerberos import USER
from support.oauth import CLIENT, oauth_cluster
from support.pool import POOL, Steps
from support.tls import PASSWORD, hashed_name, write_files


@pytest.fixture
def steps(program, tls_server, home, pki):
    write_files(home, {"root.crt": pki.root.pem, "stranger.crt": pki.stranger.pem})
    return Steps(program, tls_server.conninfo())


def kept(options=""):
    """Shows that these options do reuse a backend, and leaves it in the pool."""
    return [f"new {options}", "SELECT 1", f"reused {options}", "SELECT 1", "finish"]


def test_another_option_gets_another_backend(steps):
    options = ["application_name=a", "options=-cwork_mem=1MB", "client_encoding=LATIN1"]
    options += ["dbname=template1", "sslmode=disable", "keepalives_idle=7", "oxipq_caches=0"]
    steps.run(*kept(), *(f"new {option}" for option in options), "reused")


def test_another_variable_gets_another_backend(steps):
    variables = ["PGTZ=Asia/Tokyo", "PGDATESTYLE=German", "PGGEQO=off", "PGAPPNAME=a"]
    variables += ["OXIPQ_SEND_BUFFER=1kB"]
    steps.run(*kept(), *(step for it in variables for step in [f"env {it}", "new"]), OXIPQ_POOL="9")


def test_a_wrong_password_is_refused(steps):
    login = f"user=by_scram password={PASSWORD}"
    steps.run(*kept(login), "refused user=by_scram password=wrong", "refused user=by_scram")


def test_a_changed_password_file_is_read(steps, home):
    write_files(home, {".pgpass": f"*:*:*:*:{PASSWORD}".encode()})
    steps.run(*kept("user=by_scram"), "shell echo '*:*:*:*:no' >.pgpass", "refused user=by_scram")


def test_a_rotated_secret_is_read(steps, home):
    write_files(home, {"secret": PASSWORD.encode()})
    refused = ["shell echo wrong >secret", "refused user=by_scram"]
    steps.run(*kept("user=by_scram"), *refused, OXIPQ_PASSWORD_FILE="secret")


def test_another_password_command_is_run(steps):
    refused = ["env OXIPQ_PASSWORD_COMMAND=echo wrong", "refused user=by_scram"]
    steps.run(*kept("user=by_scram"), *refused, OXIPQ_PASSWORD_COMMAND=f"echo {PASSWORD}")


def test_a_passphrase_counts_only_as_an_option(steps, home, pki):
    client = pki.root.issue("by_cert")
    write_files(home, {"a.crt": client.pem, "a.key": client.key_file(password="right")})
    login = "user=by_cert sslmode=require sslcert=a.crt sslkey=a.key"
    outcome = steps.run(
        *[*kept(f"{login} sslpassword=right"), f"refused {login} sslpassword=wrong"],
        *["hook right", f"new {login}", "finish", "hook wrong", f"refused {login}"],
    )
    assert outcome.closes == ["kept", "kept", "credentials"]


def test_a_stricter_connect_is_refused(steps):
    stricter = ["sslmode=require", "require_auth=scram-sha-256", "channel_binding=require"]
    steps.run(*kept("user=only_plain"), *(f"refused user=only_plain {it}" for it in stricter))


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("sslrootcert=root.crt", "shell cat stranger.crt >root.crt"),
        ("sslrootcert=root.crt", "shell mv revoked.crl .postgresql/root.crl"),
        ("sslrootcert=root.crt sslcrldir=lists", "shell cat revoked.crl >$(echo lists/*)"),
        ("sslrootcert=system", "shell cat stranger.crt >root.crt"),
        ("sslrootcert=system", "env SSL_CERT_FILE=stranger.crt"),
        ("sslrootcert=root.crt user=by_cert", "shell rm .postgresql/postgresql.crt"),
        ("sslrootcert=root.crt user=by_cert", "shell chmod 666 .postgresql/postgresql.key"),
    ],
)
def test_a_change_of_trust_is_noticed(steps, home, pki, options, change):
    client = pki.root.issue("by_cert")
    files = {".postgresql/postgresql.crt": client.pem, "revoked.crl": pki.root.revoke(pki.server)}
    files[".postgresql/postgresql.key"] = client.key_file()
    files[f"lists/{hashed_name(pki.root, home)}.r0"] = pki.root.revoke()
    write_files(home, files)
    options += " sslmode=verify-full"
    steps.run(*kept(options), change, f"refused {options}", SSL_CERT_FILE="root.crt")


def test_an_oauth_login_is_not_kept(program, new_cluster, pg18, shared_directory, closed_port):
    issuer = f"https://127.0.0.1:{closed_port}/realm"
    with oauth_cluster(new_cluster, pg18, shared_directory, issuer) as cluster:
        conninfo = cluster.conninfo(user="alice", oauth_issuer=issuer, oauth_client_id="app")
        env = POOL | {"OXIPQ_LOG": "stderr"}
        run = program(*CLIENT).on_ours("blocking", "token", "alice", conninfo=conninfo, env=env)
    assert [event["not_kept"] for event in parse_events(run.stderr, "close")] == ["credentials"]


def test_a_kerberos_login_is_not_kept(program, gss_server, ticket):
    steps = Steps(program, gss_server.conninfo(user=USER), **ticket)
    outcome = steps.run(*["new gssencmode=require"] * 2, *["new gssencmode=disable"] * 2)
    assert outcome.closes == ["credentials"] * 4
