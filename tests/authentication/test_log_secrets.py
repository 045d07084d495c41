"""Logs every way of logging in, and searches the log for the secrets."""

import base64
import hashlib
import hmac

import pytest

from support import wire
from support.events import parse_events
from support.kerberos import USER
from support.oauth import CLIENT, DEVICE_CODE, Issuer, oauth_cluster, refusal
from support.scripted import ScriptedServer
from support.tls import server_files, write_files

RIGHT, WRONG, NEW = "plum'Tart7\\Quince", "damsonPie9", "sloe'Gin42\\Medlar"
HBA = """
hostssl all by_cert     127.0.0.1/32 cert
host    all by_password 127.0.0.1/32 password
host    all by_md5      127.0.0.1/32 md5
host    all all         127.0.0.1/32 scram-sha-256
"""
LOG_ALL = {"OXIPQ_LOG": "log", "OXIPQ_LOG_SLOW": 0, "OXIPQ_LOG_STATS": "1d"}


@pytest.fixture(scope="module")
def cluster(new_cluster, pg18, pki):
    files = {**server_files(pki.server), "root.crt": pki.root.pem}
    settings = {"ssl": "on", "ssl_ca_file": "root.crt", "scram_iterations": 64}
    with new_cluster(pg18, hba=HBA, files=files, settings=settings) as cluster:
        password = f"PASSWORD $${RIGHT}$$"
        cluster.sql(
            "CREATE USER by_cert",
            *(f"CREATE USER by_{name} {password}" for name in ["scram", "password", "change"]),
            "SET password_encryption = md5",
            f"CREATE USER by_md5 {password}",
        )
        yield cluster


def search(home, *secrets):
    """Fails if the log has any five bytes in a row of a secret. Returns the events."""
    log = (home / "log").read_bytes()
    events = parse_events(log)
    texts = [value for event in events for value in event.values() if isinstance(value, str)]
    for secret in secrets:
        assert len(secret) >= 5
        for start in range(len(secret) - 4):
            assert not [text for text in texts if secret[start : start + 5] in text], secret
    return events


def logins_in(events):
    connects = (event for event in events if event["event"] == "connect")
    return {(each["method"], each["encryption"]) for each in connects if each["outcome"] == "ok"}


def queries_in(events):
    return {event["query"] for event in events if event["event"] == "slow"}


def scram_keys(cluster):
    stored = cluster.sql("SELECT rolpassword FROM pg_authid WHERE rolname = 'by_scram'")
    iterations, salt = stored.split("$")[1].split(":")
    salted = hashlib.pbkdf2_hmac("sha256", RIGHT.encode(), base64.b64decode(salt), int(iterations))
    labels = b"Client Key", b"Server Key"
    return [base64.b64encode(hmac.digest(salted, label, "sha256")).decode() for label in labels]


def test_passwords_keys_and_certificates(logins, cluster, pki, home):
    identity = pki.root.issue("by_cert")
    key = identity.key_file().decode()
    passfile = f"*:*:*:*:{WRONG}\n".encode()
    files = {"crt": identity.pem, "key": identity.key_file(password=RIGHT), "passwords": passfile}
    write_files(home, files)
    client_key, server_key = scram_keys(cluster)
    to = cluster.conninfo
    cert = {"user": "by_cert", "sslmode": "require", "sslcert": "crt"}
    outcomes = logins.on_ours(
        *(
            to(user=f"by_{method}", password=password, sslmode=mode)
            for method in ["password", "md5", "scram"]
            for password in [RIGHT, WRONG]
            for mode in ["disable", "prefer"]
        ),
        to(user="by_scram", passfile="passwords"),
        to(user="by_scram", scram_client_key=client_key, scram_server_key=server_key),
        to(user="by_scram", scram_client_key=server_key, scram_server_key=client_key),
        *(to(**cert, sslkey="key", sslpassword=password) for password in [RIGHT, WRONG]),
        to(**cert, sslkey=key.replace("\n", " ")),
        to(**cert, sslkey="".join(key.splitlines()[1:-1])),
        # The server quotes this value in its error.
        to(user="by_scram", password=RIGHT, options=f"-c work_mem={WRONG}"),
        *(f"postgresql://app:damson{mark}Pie9@absent.test/db" for mark in "@/,?"),
        to(dbname=f"host=db password={WRONG}"),
        to(dbname=f"postgresql://app:{WRONG}@db/x"),
        f"postgresql://app:x@{WRONG}/{WRONG}@absent.test/db",
        query=f"SELECT $${RIGHT}$$ -- {WRONG}",
        env=LOG_ALL,
    )
    assert any(WRONG in outcome.error for outcome in outcomes)
    events = search(home, RIGHT, WRONG, client_key, server_key, *key.splitlines()[1:-1])
    assert logins_in(events) == {
        *((method, how) for method in ["password", "md5"] for how in ["none", "tls"]),
        ("scram-sha-256", "none"),
        ("scram-sha-256-plus", "tls"),
        ("cert", "tls"),
    }
    assert {"28P01", "22023"} <= {event.get("sqlstate") for event in events}
    assert queries_in(events) == {"SELECT ? /*?*/"}


@pytest.mark.parametrize("encryption", ["scram-sha-256", "md5"])
def test_changing_a_password(tool, cluster, home, encryption):
    conninfo = cluster.conninfo(host=cluster.socket_directory)
    script = f"""
        SET password_encryption = '{encryption}';
        \\password by_change
{NEW}
{NEW}
        SELECT rolpassword FROM pg_authid WHERE rolname = 'by_change';
        SELECT $1::int \\bind {WRONG} \\g
        ALTER USER by_change PASSWORD '{NEW}';
    """
    run = tool("psql").on_ours("-XAtq", conninfo, stdin=script, env=LOG_ALL)
    assert WRONG in run.stderr
    events = search(home, NEW, WRONG, run.stdout.strip().removeprefix("SCRAM-SHA-256$"))
    assert 'ALTER USER "by_change" PASSWORD ?' in queries_in(events)


def test_kerberos(logins, gss_server, ticket, home):
    ways = [{"gssencmode": "require"}, {"gssencmode": "disable"}]
    logins.on_ours(
        *(
            gss_server.conninfo(user=user, password=WRONG, **way)
            for user in [USER, "by_scram"]
            for way in ways
        ),
        env=ticket | LOG_ALL,
    )
    events = search(home, WRONG, base64.b64encode((home / "credentials").read_bytes()).decode())
    assert logins_in(events) == {("gss", "gss"), ("gss", "tls")}
    assert events[0]["gss_ms"] > 0


def test_oauth(program, new_cluster, pg18, shared_directory, home):
    with (
        Issuer() as issuer,
        oauth_cluster(new_cluster, pg18, shared_directory, issuer.url) as cluster,
    ):
        options = {"oauth_issuer": issuer.url, "oauth_client_id": "app"}
        conninfo = cluster.conninfo(user="alice", oauth_client_secret=RIGHT, **options)

        def log_in(hook, owner=""):
            env = {"PGOAUTHDEBUG": "UNSAFE", **LOG_ALL}
            return program(*CLIENT).on_ours("blocking", hook, owner, conninfo=conninfo, env=env)

        assert "logged in" in log_in("none").stdout
        issuer.reset()
        issuer.replies["/token"] = [refusal("invalid_client", f"not {WRONG}")]
        assert WRONG in log_in("none").stdout
        refused = log_in("token", WRONG).stdout
    assert "so it is not sent unencrypted" in refused
    events = search(home, RIGHT, WRONG, "key-of-", DEVICE_CODE.removesuffix("device"))
    assert logins_in(events) == {("oauth", "tls")}


def echo(kind):
    def script(client):
        client.read_startup()
        client.send(wire.authentication(3))
        password = client.read_until("p")[:-1]
        client.send(
            {
                "error": wire.error(password, "FATAL", C="28P01"),
                "bare error": wire.message("E", b"M", password, b"\0\0"),
                "protocol 2": b"E" + password + b"\0",
                "later": wire.authentication() + wire.message("E", b"M", password, b"\0\0"),
            }[kind]
        )

    return script


@pytest.mark.parametrize("kind", ["error", "bare error", "protocol 2", "later"])
def test_a_server_that_repeats_the_password(logins, home, kind):
    with ScriptedServer(echo(kind)) as peer:
        [outcome] = logins.on_ours(peer.conninfo(password=WRONG), env=LOG_ALL)
    assert WRONG in outcome.error
    assert [event["outcome"] for event in search(home, WRONG)] == ["failed"]
