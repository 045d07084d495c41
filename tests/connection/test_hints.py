"""A failed connect gives stock's text, and then names the likely cause."""

import base64
import json
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from support.certificates import Identity
from support.hints import hints_after
from support.options import save
from support.project import output_of
from support.tls import PASSWORD, server_files, write_files


@pytest.fixture
def refusal(program):
    return program("connection/refusal")


@pytest.fixture
def hints(refusal):
    def hints(conninfo, **env):
        runs = (run("message", conninfo, env=env) for run in [refusal.on_stock, refusal.on_ours])
        return hints_after(*(run.stdout for run in runs))

    return hints


@pytest.fixture(scope="module")
def odd_server(new_cluster):
    """Its certificate has expired, and is signed with Ed25519."""
    root = Identity.root("root", ed25519.Ed25519PrivateKey.generate())
    files = server_files(root.issue("server", ["127.0.0.1"], days=(-2, -1)))
    hba = "host all bob 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n"
    with new_cluster(hba=hba, files=files, settings={"ssl": "on"}) as cluster:
        cluster.sql(f"CREATE USER bob PASSWORD '{PASSWORD}'")
        yield cluster, root


def test_an_expired_certificate(hints, odd_server, home):
    cluster, root = odd_server
    write_files(home, {"ca.pem": root.pem})
    assert hints(cluster.conninfo(sslmode="verify-full", sslrootcert="ca.pem")) == [
        "The server's certificate was checked against the root certificates in "
        '"ca.pem": certificate has expired.'
    ]


def test_an_ed25519_signature_with_scram(hints, odd_server, logins):
    conninfo = odd_server[0].conninfo(user="bob", password=PASSWORD, sslmode="require")
    [hint] = hints(conninfo)
    assert "Ed25519" in hint
    assert "channel_binding=disable" in hint
    assert logins.on_ours(f"{conninfo} channel_binding=disable")[0].ok


@pytest.mark.parametrize(
    ("options", "roots"),
    [
        ({"sslmode": "verify-ca", "sslrootcert": "ca.pem"}, 'the root certificates in "ca.pem"'),
        ({"sslmode": "verify-full", "sslrootcert": "system"}, "the system's root certificates"),
        (
            {"sslmode": "require"},
            'the root certificates in "{}/.postgresql/root.crt", '
            "which are used whenever that file exists",
        ),
    ],
    ids=["named", "system", "stray"],
)
def test_a_wrong_root(hints, tls_server, pki, home, options, roots):
    write_files(home, {"ca.pem": pki.stranger.pem, ".postgresql/root.crt": pki.stranger.pem})
    [hint] = hints(tls_server.conninfo(user="only_tls", dbname="template1", **options))
    assert hint.startswith(f"The server's certificate was checked against {roots.format(home)}: ")
    assert hint.endswith("certificate in certificate chain.")


@pytest.mark.parametrize("name", ["postgres", "root", "q", "zé"])
@pytest.mark.parametrize("option", ["user", "dbname"])
def test_no_hint_adds_a_name_that_rails_looks_for(refusal, tls_server, pki, home, option, name):
    write_files(home, {"zé/.postgresql/root.crt": pki.stranger.pem})
    names = {"user": "u1", "dbname": "d1", option: name}
    conninfo, env = tls_server.conninfo(sslmode="require", **names), {"HOME": home / "zé"}
    assert name not in refusal.on_stock("message", conninfo, env=env).stdout
    message = refusal.on_ours("message", conninfo, env=env).stdout
    assert name not in message
    # What is shown is a shell pattern for the file.
    [pattern] = [part for part in message.split('"') if part.endswith(".crt")]
    found = output_of("bash", "-c", f"ls {pattern}", LC_ALL="C.UTF-8")
    assert found == f"{home}/zé/.postgresql/root.crt\n"


def test_no_hint_adds_a_host_that_ruby_pg_has_repeated(refusal, tls_server, home):
    save(home / ".pgpass", "127.0.0.1:*:*:*:pw\n").chmod(0o600)
    hosts = {"host": "localhost,localhost", "hostaddr": "127.0.0.1,127.0.0.1"}
    conninfo = tls_server.conninfo(user="by_scram", **hosts)
    assert "localhost" not in refusal.on_stock("message", conninfo).stdout
    message = refusal.on_ours("message", conninfo).stdout
    assert "localhost" not in message
    assert '"[l]ocalhost"' in message


@pytest.mark.parametrize(
    ("contents", "mode", "cause"),
    [
        (None, 0, "does not exist."),
        (
            "*:*:*:*:pw\n",
            0o644,
            "is ignored, since others have access to it. Set its mode to 0600.",
        ),
        (
            "#\nlocalhost:*:*:*:pw\n",
            0o600,
            'has "localhost" on line 2, which does not match the host "127.0.0.1".',
        ),
        ("localhost:*:*:bob:pw\n", 0o600, "has no line for this host, port, database and user."),
        ("*:*:*:*:\n", 0o600, "has an empty password on line 1."),
    ],
    ids=["missing", "too open", "localhost", "no line", "empty"],
)
def test_no_password(hints, tls_server, home, contents, mode, cause):
    if contents:
        save(home / ".pgpass", contents).chmod(mode)
    conninfo = tls_server.conninfo(user="by_scram")
    assert hints(conninfo) == [f'Password file "{home}/.pgpass" {cause}']


def jwt(**claims):
    parts = [b'{"alg":"RS256"}', json.dumps(claims).encode(), b"signature"]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def rds_token(date):
    return f"db:5432/?Action=connect&X-Amz-Date={date}&X-Amz-Expires=900&X-Amz-Signature=0a"


EXPIRY = datetime(2024, 2, 29, 0, 14, 5, tzinfo=UTC).timestamp()
EXPIRED = "The password is a token that says it expired at 2024-02-29T00:14:05Z."
LINE_BREAK = "The password ends in a newline or CR, which counts as part of it."
QUOTED = "The password is wrapped in quotes, which count as part of it."
COMMENT = "The password seems to have a comment after it, which counts as part of it."


@pytest.mark.parametrize(
    ("password", "expected"),
    [
        (f"{PASSWORD}\n", [LINE_BREAK]),
        (f"{PASSWORD}\r", [LINE_BREAK]),
        (f'"{PASSWORD}"', [QUOTED]),
        (f"'{PASSWORD}'", [QUOTED]),
        (f"{PASSWORD} # rotated in May", [COMMENT]),
        (f"{PASSWORD}#1", []),
        (jwt(sub="ann?>", exp=EXPIRY, roles=[{"a": 1}]), [EXPIRED]),
        (rds_token("20240228T235905Z"), [EXPIRED]),
        (jwt(exp=1e11), []),
        (jwt(exp=-1), []),
        (jwt(exp=1e300), []),
        (rds_token("29990101T000000Z"), []),
        (rds_token("20241399T000000Z"), []),
        ("a.b.c'", []),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refused_password(hints, tls_server, password, expected):
    conninfo = tls_server.conninfo(user="by_password", sslmode="require")
    assert hints(conninfo, PGPASSWORD=password) == expected


@pytest.mark.parametrize(
    "name", ["PGSSLMODE", "PGCONNECT_TIMEOUT", "PGGSSENCMODE", "PGTARGETSESSIONATTRS", "PGSERVICE"]
)
def test_an_empty_variable(hints, name):
    given = hints("host=127.0.0.1", PGOPTIONS="", PGSSLCERT="", PGPORT="", **{name: ""})
    assert [hint for hint in given if hint.startswith("PG")] == [
        f"{name} is set, but empty. Unset it, or give it a value."
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [("PGSSLMODE", "require"), ("PGUSER", "postgres"), ("PGSERVICE", "prod")],
)
@pytest.mark.parametrize(
    ("form", "hint"),
    [("{}\r", "{} ends in a line break"), ('"{}"', "The quotes in {} count")],
    ids=["CR", "quotes"],
)
def test_a_variable_from_an_env_file(hints, server, name, value, form, hint):
    conninfo = f"host=127.0.0.1 port={server.port} dbname=postgres"
    given = hints(conninfo, PGAPPNAME="blameless\r", **{name: form.format(value)})
    [named] = [line for line in given if not line.startswith("Service file")]
    assert named.startswith(hint.format(name))


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("PGTZ", "", "PGTZ is set, but empty."),
        ("PGTZ", "UTC\r", "PGTZ ends in a line break"),
        ("PGGEQO", '"on"', "The quotes in PGGEQO count"),
    ],
)
def test_a_variable_that_only_the_server_checks(hints, server, name, value, hint):
    [given] = hints(server.conninfo(), PGDATESTYLE="", **{name: value})
    assert given.startswith(hint)


def test_a_miswritten_path_that_is_passed_over(hints, tls_server, home):
    conninfo = tls_server.conninfo(user="by_cert", sslmode="require")
    [given] = hints(conninfo, PGSSLCERT="me.crt\r")
    assert given.startswith("PGSSLCERT ends in a line break")
    save(home / ".pg_service.conf", '[prod]\nsslcert="me.crt"\n')
    [given] = hints(conninfo, PGSERVICE="prod")
    assert given.startswith("In a service file, the quotes around the value of sslcert")


def test_a_service_that_is_not_found(hints, home):
    save(home / "pg_service.conf", "[other]\n")
    assert hints("service=prod") == [
        f'Service file "{home}/.pg_service.conf" was looked for, and is not there.',
        f'Service file "{home}/pg_service.conf" was searched.',
    ]


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("database=shop", 'Did you mean "dbname"?'),
        ("NAME = shop", 'Did you mean "dbname"?'),
        ("dbname='shop'", "In a service file, the quotes around the value of dbname count"),
        ('sslmode="require"', "In a service file, the quotes around the value of sslmode count"),
        ("port=5432 # main", "In a service file, a comment needs a line of its own."),
        ("user=postgres\t# admin", "In a service file, a comment needs a line of its own."),
    ],
)
def test_a_mistake_in_a_service(hints, server, home, line, hint):
    rest = f"host=127.0.0.1\nport={server.port}\nuser=postgres\n"
    save(home / ".pg_service.conf", f"[prod]\n{line}\n{rest}")
    [given] = hints("service=prod")
    assert given.startswith(hint)


@pytest.mark.parametrize("name", ["schema", "currentSchema", "search_path"])
def test_a_schema_as_a_parameter(hints, logins, server, name):
    uri = f"postgresql://postgres@127.0.0.1:{server.port}/postgres"
    [hint] = hints(f"{uri}?{name}=app")
    [form] = [word for word in hint.split() if "%3D" in word]
    [outcome] = logins.compare(f"{uri}?{form.replace('NAME', 'app')}", query="SHOW search_path")
    assert outcome.answer == "app"


def test_a_plus_for_a_blank(hints, server):
    uri = f"postgresql://postgres@127.0.0.1:{server.port}/postgres?options=-c+search_path%3Dapp"
    assert hints(uri) == ['In a URI, "+" is not a blank. Write options=-c%20NAME%3DVALUE.']


@pytest.mark.parametrize(
    ("options", "env", "name"),
    [
        ({"sslmode": "verify-ca", "sslrootcert": "~/ca.pem"}, {}, "sslrootcert"),
        ({"user": "by_cert", "sslmode": "require"}, {"PGSSLCERT": "~/me.crt"}, "PGSSLCERT"),
        ({"user": "by_scram", "passfile": "~/.pgpass"}, {}, "passfile"),
        ({"service": "prod"}, {"PGSERVICEFILE": "~/services"}, "PGSERVICEFILE"),
    ],
)
def test_a_tilde(hints, tls_server, options, env, name):
    hint = f'Only a shell expands the "~" in {name}. Write the whole path.'
    assert hints(tls_server.conninfo(**options), **env)[-1] == hint


def test_a_tilde_in_the_name_of_a_secret_file(refusal, tls_server):
    env = {"OXIPQ_PASSWORD_FILE": "~/secret"}
    message = refusal.on_ours("message", tls_server.conninfo(user="by_scram"), env=env).stdout
    assert '\tOnly a shell expands the "~" in OXIPQ_PASSWORD_FILE.' in message


def test_a_refusal_in_the_servers_encoding(refusal, german_server):
    conninfo = german_server.conninfo(user="zoë", password="wrong")
    stock = refusal.on_stock("message", conninfo).stdout
    assert r"f\xfcr Benutzer \xbbzoë\xab" in stock
    for options, environment, is_converted in [
        ("", {"LC_ALL": "C.UTF-8"}, True),
        ("client_encoding=utf-8", {}, True),
        ("client_encoding=LATIN1", {"LC_ALL": "C.UTF-8"}, False),
        ("", {}, False),
    ]:
        ours = refusal.on_ours("message", f"{conninfo} {options}", env=environment).stdout
        lossy = stock.replace(r"\xfc", "�").replace(r"\xbb", "�").replace(r"\xab", "�")
        assert ours == (lossy if is_converted else stock)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"user": "by_scram", "password": "wrong"}, "28P01"),
        ({"user": "nobody"}, "28000"),
        ({"dbname": "absent"}, "3D000"),
        ({"user": "by_scram"}, "none"),
        ({"sslmode": "nonsense"}, "none"),
        # The first attempt is refused, and the second gets in.
        ({"user": "only_plain", "sslmode": "prefer"}, "none"),
    ],
)
def test_the_sqlstate_of_a_failed_connect(refusal, tls_server, options, code):
    assert refusal.on_ours("sqlstate", tls_server.conninfo(**options)).stdout == f"{code}\n"


def test_a_reset_replaces_the_sqlstate(refusal, server):
    conninfo = server.conninfo(user="latecomer")
    run = refusal.on_ours("sqlstate", conninfo, "CREATE USER latecomer", conninfo=server.conninfo())
    server.sql("DROP USER latecomer")
    assert run.stdout == "28000\nnone\n"
