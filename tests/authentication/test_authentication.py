"""Logging in to a real server with a password."""

import base64
import hashlib
import hmac
import itertools
import random
import stringprep
import unicodedata

import pytest

from support import wire
from support.compiler import scenarios
from support.scripted import ScriptedServer
from support.tls import write_files

HBA = """
host all by_trust 127.0.0.1/32 trust
host all by_password 127.0.0.1/32 password
host all by_md5 127.0.0.1/32 md5
host all by_reject 127.0.0.1/32 reject
host all postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""
NAME_IN_REQUIRE_AUTH = {
    "trust": "none",
    "password": "password",
    "md5": "md5",
    "scram": "scram-sha-256",
    "reject": None,
}


@pytest.fixture(scope="module")
def cluster(pg18, new_cluster):
    with new_cluster(hba=HBA) as cluster:
        cluster.sql(
            "CREATE USER by_trust",
            "SET scram_iterations = 64",
            "CREATE USER by_scram PASSWORD 'right'",
            "SET password_encryption = md5",
            "CREATE USER by_password PASSWORD 'right'",
            "CREATE USER by_md5 PASSWORD 'right'",
        )
        yield cluster


def permits(requirement, name):
    if requirement is None:
        return True
    listed = (requirement or "none").split(",")
    return f"!{name}" not in listed if requirement.startswith("!") else name in listed


@pytest.mark.parametrize("method", NAME_IN_REQUIRE_AUTH)
def test_password_channel_binding_and_require_auth(logins, cluster, method):
    names = ["none", "password", "md5", "gss", "sspi", "scram-sha-256", "oauth"]
    lists = ["md5,scram-sha-256", "none,password", "!none,!md5", "!scram-sha-256,!oauth"]
    requirements = [None, "", *names, *(f"!{name}" for name in names), *lists]
    bindings = ["disable", "prefer", "require"]
    cells = list(itertools.product(["right", "wrong", None], bindings, requirements))

    outcomes = logins.compare(
        *(
            cluster.conninfo(
                user=f"by_{method}", password=password, channel_binding=binding, require_auth=auth
            )
            for password, binding, auth in cells
        )
    )

    name = NAME_IN_REQUIRE_AUTH[method]
    for cell, outcome in zip(cells, outcomes, strict=True):
        password, binding, requirement = cell
        allowed = name is not None and binding != "require" and permits(requirement, name)
        assert outcome.ok == (allowed and (method == "trust" or password == "right")), cell
        if allowed:
            assert outcome.used_password == (method != "trust"), cell
            assert outcome.needs_password == (method != "trust" and password is None), cell


def test_every_method_works_by_polling(logins, cluster):
    users = ["by_trust", "by_password", "by_md5", "by_scram"]
    conninfos = (cluster.conninfo(user=user, password="right") for user in users)
    outcomes = logins.compare(*conninfos, how="polling", query="SELECT current_user")
    assert [outcome.answer for outcome in outcomes] == users


def test_a_required_client_certificate_is_missed_without_tls(logins, cluster):
    [outcome] = logins.compare(cluster.conninfo(sslcertmode="require"))
    assert "server did not request an SSL certificate" in outcome.error


def salted_password(cluster):
    stored = cluster.sql("SELECT rolpassword FROM pg_authid WHERE rolname = 'by_scram'")
    iterations, salt = stored.split("$")[1].split(":")
    return hashlib.pbkdf2_hmac("sha256", b"right", base64.b64decode(salt), int(iterations))


def test_scram_keys_stand_in_for_the_password(logins, cluster):
    salted = salted_password(cluster)
    client, server, wrong = (
        base64.b64encode(hmac.digest(salted, label, "sha256")).decode()
        for label in (b"Client Key", b"Server Key", b"Another Key")
    )
    cases = [
        (client, server, None, ""),
        (client, server, "wrong", ""),
        (None, server, "right", ""),
        (wrong, server, "right", "password authentication failed"),
        (client, wrong, None, "incorrect server signature"),
        (client, None, None, "incorrect server signature"),
        (None, wrong, "right", "incorrect server signature"),
        (None, server, None, "no password supplied"),
    ]
    outcomes = logins.compare(
        *(
            cluster.conninfo(user="by_scram", scram_client_key=c, scram_server_key=s, password=p)
            for c, s, p, _ in cases
        )
    )
    for (*_, error), outcome in zip(cases, outcomes, strict=True):
        assert outcome.ok == (not error)
        assert error in outcome.error


def test_a_refused_password_from_the_file_names_the_file(logins, cluster, home):
    passfile = home / ".pgpass"
    passfile.write_text("*:*:*:by_scram:wrong\n*:*:*:by_md5:right\n")
    passfile.chmod(0o600)
    wrong, right = logins.compare(*(cluster.conninfo(user=u) for u in ("by_scram", "by_md5")))
    assert wrong.error.endswith(f'password retrieved from file "{passfile}"\n')
    assert (right.ok, right.password) == (True, "right")


def test_a_refused_guess_from_the_file_still_lets_psql_prompt(logins, cluster, home):
    passfile = home / ".pgpass"
    passfile.write_text("  *:*:*:by_scram:wrong\n*:*:*:by_md5:right \n")
    passfile.chmod(0o600)
    guess, padded = logins.on_ours(*(cluster.conninfo(user=u) for u in ("by_scram", "by_md5")))
    assert (guess.password, guess.needs_password) == ("wrong", True)
    assert not padded.needs_password
    assert "line 2" in padded.error.splitlines()[-1]


@pytest.mark.parametrize(
    ("method", "source"),
    [
        *itertools.product(["password", "md5", "scram"], ["string"]),
        *itertools.product(["scram"], ["uri", "environment", "password file", "service"]),
    ],
)
@pytest.mark.no_valgrind("it searches the heap, which Valgrind replaces")
def test_a_password_is_wiped(program, cluster, home, method, source):
    end = "an-end-that-appears-nowhere-else"
    password = "x" * 32 + end
    files = {
        "password file": (".pgpass", f"*:*:*:*:{password}"),
        "service": (".pg_service.conf", f"[s]\npassword={password}"),
    }
    if source in files:
        name, text = files[source]
        write_files(home, {name: text.encode()})
    conninfo = cluster.conninfo(user=f"by_{method}") + {
        "string": f" password={password}",
        "service": " service=s",
    }.get(source, "")
    if source == "uri":
        conninfo = f"postgresql://by_{method}:{password}@127.0.0.1:{cluster.port}/postgres"
    env = {"PGPASSWORD": password if source == "environment" else None}
    program("authentication/leftovers").on_ours(
        "password_is_wiped", end, conninfo=conninfo, env=env
    )


def test_a_login_is_traced(program, cluster):
    conninfo = cluster.conninfo(user="by_password", password="right")
    run = program("connection/connection").compare("traced_reset", conninfo=conninfo)
    assert "AuthenticationCleartextPassword" in run.stdout


def test_nothing_from_one_host_survives_into_the_next(logins, cluster, server):
    """CVE-2018-10915: dblink takes PQconnectionUsedPassword as proof of a password check."""
    cluster.sql(
        "CREATE USER reader PASSWORD 'right'",
        "ALTER USER reader SET default_transaction_read_only = on",
        "ALTER USER reader SET application_name = 'first host'",
    )
    server.sql("CREATE USER reader")
    both = {
        "host": "127.0.0.1,127.0.0.1",
        "port": f"{cluster.port},{server.port}",
        "user": "reader",
        "password": "right",
        "target_session_attrs": "read-write",
    }
    try:
        trusted, strict = logins.compare(
            cluster.conninfo(**both), cluster.conninfo(**both, require_auth="scram-sha-256")
        )
    finally:
        server.sql("DROP USER reader")
    assert (trusted.ok, trusted.port, trusted.used_password) == (True, str(server.port), False)
    assert trusted.application_name == ""
    assert "server did not complete authentication" in strict.error


@pytest.mark.parametrize("caches", [None, "0"])
def test_remembered_keys_never_let_a_wrong_password_in(logins, cluster, caches):
    passwords = ["right", "wrong", "right", "Right", "right ", "righ", None, "right"]
    outcomes = logins.compare(
        *(cluster.conninfo(user="by_scram", password=password) for password in passwords),
        env={"OXIPQ_CACHES": caches},
    )
    assert [outcome.ok for outcome in outcomes] == [password == "right" for password in passwords]


def awkward_passwords():
    """Characters at the edges of RFC 3454's tables, where normalising changes the password."""
    tables = [getattr(stringprep, f"in_table_{name}") for name in ("b1", "c12", "c22", "c6", "c8")]
    chosen = random.Random(3454)
    points = [chr(point) for point in range(0x80, 0x1E000) if not 0xD800 <= point <= 0xDFFF]
    assigned = [c for c in points if not stringprep.in_table_a1(c)]
    special = [c for c in assigned if any(table(c) for table in tables)]
    changing = [c for c in points if unicodedata.normalize("NFKC", c) != c]
    too_new = [c for c in changing if stringprep.in_table_a1(c)]
    turned = [
        c
        for c in assigned
        if stringprep.in_table_d2(c) != (unicodedata.bidirectional(c) == "L")
        and not "\u2801" <= c <= "\u28fe"
    ]
    texts = ["\u00ad", "\ufa7d", "\u00aa\u0007", "\u1100\u1161\u11a8", "e\u0301\u0323"]
    texts += [
        "\u0627\u00a01",
        "1\u00a0\u0627",
        "\u0627\u00aa\u0627",
        "\u00aa\ue000",
        "\u00aa\ufdd0",
    ]
    texts += [f"\u00aa{c}" for c in special]
    texts += chosen.sample(changing, 40) + chosen.sample(too_new, 15)
    texts += [f"\u05d0\u00a0{c}\u05d0" for c in turned + chosen.sample(assigned, 20)]
    return texts


def test_saslprep_agrees_with_the_server(logins, cluster):
    passwords = [text.encode() for text in awkward_passwords()] + [b"\xc2\xaa\xff", b"\xed\xa0\x80"]
    script = cluster.socket_directory / "users.sql"
    script.write_bytes(
        b"SET scram_iterations = 1;"
        + b"".join(b"CREATE USER u%d PASSWORD '%s';" % pair for pair in enumerate(passwords))
    )
    cluster.sql("CREATE DATABASE raw ENCODING SQL_ASCII TEMPLATE template0")
    cluster.sql(rf"\i {script}", dbname="raw")

    outcomes = logins.compare(
        *(
            cluster.conninfo(user=f"u{number}").encode() + b" password='%s'" % password
            for number, password in enumerate(passwords)
        )
    )
    assert [p for p, outcome in zip(passwords, outcomes, strict=True) if not outcome.ok] == []


@pytest.mark.parametrize("scenario", scenarios("authentication/password"))
def test_password_functions(program, cluster, scenario):
    program("authentication/password").compare(scenario, conninfo=cluster.conninfo())


@pytest.mark.parametrize(
    ("caches", "keyword", "scenario"),
    [
        (None, None, "kept"),
        ("0", None, "not_kept"),
        (None, "0", "not_kept"),
        ("0", "1", "kept"),
        (None, None, "expires"),
    ],
)
def test_the_key_cache_and_its_switch(program, cluster, caches, keyword, scenario):
    conninfo = cluster.conninfo(user="by_scram", password="right", oxipq_caches=keyword)
    program("authentication/key_cache").on_ours(
        scenario, salted_password(cluster).hex(), conninfo=conninfo, env={"OXIPQ_CACHES": caches}
    )


@pytest.mark.parametrize("how", ["blocking", "polling"])
def test_connect_timeout_bounds_the_iterations(program, cluster, how):
    def script(client):
        client.read_packet()
        client.send(wire.authentication(10, b"SCRAM-SHA-256\0\0"))
        nonce = client.read_until("p").split(b"r=", 1)[1]
        client.send(wire.authentication(11, b"r=%sx,s=c2FsdA==,i=2000000000" % nonce))
        client.wait_for_hangup()

    options = {"password": "right", "connect_timeout": 1, "sslmode": "disable"}
    with ScriptedServer(script) as peer:
        hosts = {"host": "127.0.0.1,127.0.0.1", "port": f"{peer.port},{cluster.port}"}
        lines = [peer.conninfo(**options), cluster.conninfo(user="by_scram", **hosts, **options)]
        login = program("connection/login")
        run = login.on_ours(how, "SELECT 'the next host'", stdin="\n".join(lines), timeout=20)
    alone, listed = run.stdout.splitlines()
    assert "timeout expired" in alone
    assert "the next host" in listed


FIPS = b"""openssl_conf = main
[main]
alg_section = algorithms
[algorithms]
default_properties = fips=yes
"""


def test_fips_mode_refuses_md5(logins, program, cluster, openssl, home):
    write_files(home, {"fips.cnf": FIPS})
    # The portable library has a variable of its own.
    env = {**openssl, "OPENSSL_CONF": "fips.cnf", "OXIPQ_OPENSSL_CONF": "fips.cnf"}
    users = ["by_md5", "by_password"]
    conninfos = (cluster.conninfo(user=user, password="right", sslmode="disable") for user in users)
    md5, cleartext = logins.compare(*conninfos, env=env)
    assert "could not encrypt password" in md5.error
    assert cleartext.ok
    program("authentication/fips").compare("no_md5", conninfo=cluster.conninfo(), env=env)
