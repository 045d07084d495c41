"""No message repeats a secret from a malformed string, and pasted URIs connect."""

import ast
import random
import re
import string

import pytest

from support.directory import SUFFIX, slapd
from support.events import parse_events
from support.options import save

HINT = "What may be part of a password or key is not shown."
KEY = "-----BEGIN PRIVATE KEY-----\nplum+/9\nTart7==\n-----END PRIVATE KEY-----"
# The lines of a key without its BEGIN line, or of one that is encoded in base64 once more.
BARE_LINES = ["MIGHplum" * 8, "Tart7+AQ" * 8, "Tart7w"]


@pytest.fixture
def attempt(program):
    """Gives, for each string, the lists of what secrets.c printed under each label."""

    def attempt(texts, how="strings", on="on_ours", **env):
        run = getattr(program("connection/secrets"), on)
        output = run(how, stdin="".join(f"{text}\x01" for text in texts), env=env).stdout
        outcomes = []
        for block in output.split("next\n")[1:]:
            outcomes.append({})
            for label, text in (line.split(": ", 1) for line in block.splitlines()):
                outcomes[-1].setdefault(label, []).append(ast.literal_eval(text))
        assert len(outcomes) == len(texts)
        return outcomes

    return attempt


@pytest.fixture
def reachable(server):
    """An environment in which every name, and a string that has none, leads to the server."""
    return {"RESOLVE_TO_PORT": server.port, "PGHOST": "db", "PGUSER": "postgres"}


def leaks(outcome):
    return re.findall("plum|Tart7|4711", str(outcome))


REFUSED = {
    "postgresql://app:plum@Tart7@db/x": "%40",
    "postgresql://app:plum@Tart7,x@db/x": "%40",
    "postgresql://app:plum%Tart7@db/x": "%25",
    "postgresql://app:plum%00Tart7@db/x": "%25",
    "postgresql://app:plum Tart7@db/x": "%20",
    "postgresql://app:plum/Tart7@db/x": "%2F",
    "postgresql://app:plum@[Tart7@db/x": "%40",
    "postgresql://app:plum@[x]Tart7@db/x": "%40",
    "postgresql://app:plum@x?Tart7@db/x": "%40",
    "postgresql://app:plum%40db/x": "percent-encode",
    "postgresql://app:plum@[::1/x": "percent-encode",
    "postgresql://app@tenant:plum@db/x": "%40",
    "postgresql://db/x?password=plum&Tart7": "%26",
    "postgresql://db/x?pasword=plum%Tart7": "%25",
    "postgresql://db/x?sslpassword=plum Tart7": "%20",
    "postgresql://db/x?oauth_client_secret=plum&Tart7=1": "%26",
    "postgresql://db?password=plum@Tart7!": "%40",
    f"postgresql://db/x?sslkey={KEY.replace('=', '')}": "%20",
    "postgresql+psycopg://app:plum@Tart7@db/x": "%40",
    "mysql://app:plum@db/x": "postgresql://",
    "mysql://app:plum&name=Tart7@db/x": "postgresql://",
    "Postgres://app:plum=Tart7@db/x": "postgresql://",
    '"postgresql://app:plum Tart7@db/x"': "%20",
    '"postgresql://app:plum Tart7@db/x': "postgresql://",
    "app:plum@db/x": "keyword=value",
    "host=db password=plum Tart7": "single quotes",
    "password=plum Tart7=1 host=db": "single quotes",
    "password='plum'Tart7' host=db": "backslash",
    "host=db password:plum": "keyword=value",
    "scram_client_key=plum Tart7": "single quotes",
    f"sslkey={KEY}": "single quotes",
    "sslkey=" + "\n".join(BARE_LINES): "single quotes",
    f"sslcert={' '.join(BARE_LINES)}== host=db": "single quotes",
    f"sslkey={BARE_LINES[0]} Tart7w== -----END PRIVATE KEY-----": "single quotes",
    f"postgresql://db/x?sslkey={' '.join(BARE_LINES)}": "%20",
    "host=postgresql://app:plum@db/x": "postgresql://",
    "host=db;user=app;password=plum": "between options",
    "host= password=plum": "empty value",
    "host=db port= password=plum": "empty value",
    "host=Tart7@db password=plum": "%40",
}


def test_a_malformed_string_gets_a_hint_and_no_lookup(attempt):
    for (text, hint), outcome in zip(REFUSED.items(), attempt(list(REFUSED)), strict=True):
        assert (leaks(outcome), "lookup" in outcome) == ([], False), text
        assert outcome["parse"] == outcome["error"], text
        assert hint in outcome["error"][0].partition(HINT)[2], text


ECHOED = [
    "postgresql://app:4711/Tart7@db/x",
    "postgresql://postgres:plum@Tart7/plum@db/x",
    f"postgresql://postgres:plum@db/{'Tart7' * 20}@db/x",
    "postgresql://db?password=plum@Tart7",
    "user= password=plum",
    "dbname= password=plum",
    "dbname=postgresql://app:plum@db/x",
    "options= password=plum",
    "options='-c work_mem=1MB password=plum'",
    "options='-c app.secret=plum Tart7 -c work_mem=1MB'",
    "options='-c app.secret=plum --Tart7'",
    "sslmode= password=plum",
    "service= password=plum",
    "hostaddr= password=plum",
    "connect_timeout= password=plum",
    "client_encoding= password=plum",
    "oxipq_send_buffer= password=plum",
    "host=/absent/x;password=plum",
]


@pytest.mark.parametrize("how", ["strings", "dbnames"])
def test_a_secret_in_another_option_is_masked(attempt, reachable, how):
    texts = [*ECHOED, "Postgres://app:plum@db/x", "postgres:/app:plum@db/x"]
    for text, outcome in zip(texts, attempt(texts, how, **reachable), strict=True):
        outcome.pop("lookup", None)
        assert leaks(outcome) == [], text
        hints = [message.count(HINT) for messages in outcome.values() for message in messages]
        assert max(hints) == 1, text


def test_a_secret_in_an_option_that_only_a_cancel_reads(attempt, server):
    socket = server.conninfo(host=server.socket_directory)
    texts = [f"{socket} {key}= password=plum" for key in ("keepalives", "tcp_user_timeout")]
    for outcome in attempt(texts):
        assert ("connected" in outcome, leaks(outcome)) == (True, [])
        assert HINT in outcome["error"][0]


def test_a_secret_setting_has_a_hint_of_its_own(attempt, reachable):
    [outcome] = attempt(["options='-c app.secret=plum -c work_mem=plum'"], **reachable)
    error, _, hint = outcome["error"][0].partition(HINT)
    assert '"db" (127.0.0.1)' in error
    assert '"work_mem": "***"' in error
    assert 'a setting in "options"' in hint


def test_a_secret_setting_leaves_the_log_whole(attempt, reachable, home):
    attempt(["options='-c app.secret=1' sslmode=verify-full"], OXIPQ_LOG="log", **reachable)
    [event] = parse_events((home / "log").read_bytes())
    assert (event["host"], event["address"], event["user"]) == ("db", "127.0.0.1", "postgres")
    assert event["error"] == "server does not support SSL, but SSL was required"


def test_the_log_holds_no_stray_secret(attempt, reachable, home):
    for env in reachable, {}:
        attempt(ECHOED, OXIPQ_LOG="log", OXIPQ_LOG_SLOW=0, **env)
    log = (home / "log").read_text()
    assert log.count('"failed"') > len(ECHOED)
    assert re.findall(r'plum|Tart7|"port":4711|port 4711', log) == []


def test_a_secret_from_a_file_or_a_variable_is_masked(attempt, reachable, home, tmp_path_factory):
    entries = {"blank": ["password=plum Tart7"], "rest": ["host", "password=plum"]}
    with slapd(tmp_path_factory.mktemp("ldap"), entries) as port:
        url = f"ldap://127.0.0.1:{port}/{SUFFIX}?description?one?"
        services = {name: f"{url}(cn={name})" for name in entries}
        services |= {"host": "host=db password=plum", "user": "user=app password=plum"}
        services |= {"bind": "ldapbindpasswd=plum", "url": "ldap://app:plum@127.0.0.1"}
        save(home / ".pg_service.conf", "".join(f"[{s}]\n{v}\n" for s, v in services.items()))
        outcomes = attempt([f"service={name}" for name in services], **reachable)
    for variable in "PGHOST", "PGSERVICE":
        outcomes += attempt([""], **{variable: "postgresql://app:plum@db/x"})
    outcomes += attempt(["connect_timeout= password=plum"], OXIPQ_ASYNC_CONNECT=1, PGHOST="db")
    for outcome in outcomes:
        assert leaks(outcome) == []
        assert "***" in str(outcome.get("error")), outcomes


FORMS = [
    "postgresql://app:{}@db/x",
    "postgres://app:{}@db:5432/x?sslmode=disable",
    "postgresql+psycopg://app:{}@db",
    "jdbc:postgresql://db/x?user=app&password={}&sslmode=disable",
    "postgresql://db?password={}",
    "postgresql://db/x?oauth_client_secret={}",
    "mysql://app:{}@db/x",
    "host=db password={} user=app",
    "host=db user=app password='{}' dbname=x",
    "user=app sslpassword={}",
]


def passwords(count):
    """Each has words that no message would hold by chance, among runs of punctuation."""
    rng = random.Random(14)
    marks = string.punctuation + "@/:?&=%,' " * 3 + "\t\n"
    for _ in range(count):
        parts = []
        for _ in range(rng.randint(1, 4)):
            parts += rng.choices(marks, k=rng.randint(0, 2))
            parts.append(rng.choice(["plum", "Tart7", "4711"]))
        yield "".join(parts + rng.choices(marks, k=rng.randint(0, 2)))


def test_no_message_holds_part_of_any_password(attempt):
    texts = [form.format(password) for form in FORMS for password in passwords(600)]
    # Nothing tells `password='a' b='c'` from a string with a wrong keyword.
    texts = [text for text in texts if not re.search(r"='[^']*'\s+\w+\s*=.*'.* dbname", text)]
    outcomes = attempt(texts, PGHOST="db")
    assert sum(HINT in outcome["error"][0] for outcome in outcomes) > len(texts) / 4
    for text, outcome in zip(texts, outcomes, strict=True):
        names = outcome.pop("lookup", [])
        assert leaks(outcome) == [], text
        # What is a well-formed name may be the host, so it has to be looked up.
        assert all(re.fullmatch(r"[\w\s.:%-]+", name) for name in names if leaks(name)), text


def test_no_reply_from_the_server_holds_part_of_any_password(attempt, reachable):
    texts = [form.format(password) for form in FORMS[:5] for password in passwords(600)]
    ambiguous = [
        text
        for text, outcome in zip(texts, attempt(texts), strict=True)
        if "lookup" in outcome and HINT in outcome["error"][0]
    ]
    assert len(ambiguous) > 30
    for text, outcome in zip(ambiguous, attempt(ambiguous, **reachable), strict=True):
        assert "FATAL" in outcome["error"][0], text
        assert leaks(outcome["error"]) == [], text


def test_a_message_without_a_secret_is_stocks(attempt, reachable):
    texts = [
        "postgresql://app:plum@db/x",
        "postgresql://app:plum%40Tart7@db/my%40db",
        "postgresql://app:plum@db:none/x",
        "postgresql://app:plum@db/x%zz",
        "postgresql://app:plum@db/x?sslaccept=strict",
        "postgresql://app:plum@db/x?user=me@corp&colour=red",
        "postgresql://db:5432/x?user=me@corp",
        "postgresql://db/x?password=plum&sslaccept=strict",
        "postgresql://db/x?password=plum=Tart7",
        "postgresql://[::1/x",
        "postgresql://[::1/x\n",
        "postgresql://db?port=1 2 ",
        "colour=red password=plum",
        "password=plum host=db junk",
        "password='plum Tart7' colour=red",
        "password='plum",
        "password=plum sslmode=wrong",
        "user=me@corp password=plum application_name=worker:1@node",
        "host=me@db dbname=x",
        "require_auth=password,md5 colour",
        "options='-c password_encryption=md5' sslmode=md5",
        "options=--password_encryption=md5 sslmode=md5",
        "host=127.0.0.1 application_name=secret=1",
        "options='-c app.secret=1 -c work_mem=bad'",
        "options='--app.secret=db --work_mem=bad -c geqo'",
        "sslkey=/Users/Ann/My Projects/MyApp/ClientKey.pem",
        f"sslcert=-----BEGIN CERTIFICATE----- {BARE_LINES[0]} -----END CERTIFICATE-----",
    ]
    attempt(texts, on="compare", **reachable)


def test_an_odd_string_that_works_on_stock_keeps_its_meaning(attempt, reachable, server):
    texts = [
        "postgresql://postgres:plum@db/my@db/x",
        "postgresql://db:5432/my@db/x",
        "postgresql://postgres:plum@db,postgres:plum@other/postgres",
        "postgresql://postgres:plum@Tart7@db/postgres?host=db",
        f"postgresql://postgres:plum@Tart7@db:{server.port}/postgres?hostaddr=127.0.0.1",
        "host=db,me@db password=plum",
        "application_name= password=plum",
        "options='-c app.password=plum'",
    ]
    server.sql('CREATE DATABASE "my@db/x"')
    try:
        outcomes = attempt(texts, on="compare", **reachable)
    finally:
        server.sql('DROP DATABASE "my@db/x" WITH (FORCE)')
    assert all("connected" in outcome for outcome in outcomes)


@pytest.mark.parametrize("how", ["strings", "dbnames"])
def test_a_pasted_uri_connects(attempt, reachable, how):
    rest = "://postgres:plum@db/template1"
    schemes = [
        "postgresql+psycopg",
        "postgresql+psycopg_async",
        "postgres+pg8000",
        "jdbc:postgresql",
    ]
    texts = [scheme + rest for scheme in schemes]
    for blank in " ", "\n", "\r\n", "\t":
        texts += [f"{blank}postgresql{rest}", f"postgresql{rest}{blank}"]
    texts += [f"\ufeffpostgresql{rest}", f" jdbc:postgresql{rest}?sslmode=disable\n"]
    for text, outcome in zip(texts, attempt(texts, how, **reachable), strict=True):
        assert outcome.get("connected") == ["template1"], text


def test_a_connect_adds_a_suggestion_for_a_misspelt_keyword(attempt):
    meant = {
        "sslmod": "sslmode",
        "ssl_mode": "sslmode",
        "ssl-mode": "sslmode",
        "hots": "host",
        "pasword": "password",
        "sslrootcrt": "sslrootcert",
        "ApplicationName": "application_name",
        "connectTimeout": "connect_timeout",
        "database": "dbname",
        "username": "user",
        "max_result_bytes": "oxipq_max_result_bytes",
        "oxipq_cache": "oxipq_caches",
        "sslaccept": None,
    }
    for form, error in [
        ("postgresql://db/x?password=plum&{}=1", "invalid URI query parameter:"),
        ("password=plum {}=1", "invalid connection option"),
    ]:
        outcomes = attempt([form.format(word) for word in meant])
        for (word, keyword), outcome in zip(meant.items(), outcomes, strict=True):
            suggestion = f'\tDid you mean "{keyword}"?\n' if keyword else ""
            assert outcome["parse"] == [f'{error} "{word}"\n']
            assert outcome["error"] == [f'{error} "{word}"\n{suggestion}']
