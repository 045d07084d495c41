"""The PIN of a key that a provider or an engine holds."""

import pytest

from support.compiler import CC, FLAGS, source_of
from support.project import output_of
from support.tls import write_files

ACCEPTED = "as /CN=by_cert"
CONFIGURATION = """openssl_conf = main
[main]
providers = providers
[providers]
default = default_provider
token = token
[default_provider]
activate = 1
[token]
module = {home}/token.so
activate = 1
"""


@pytest.fixture
def connect(attempts, tls_server, pki, home):
    client = pki.root.issue("by_cert")
    files = {
        "client.crt": client.pem,
        "client.der": client.key_file(der=True),
        "locked.key": client.key_file(password="1234"),
        "openssl.cnf": CONFIGURATION.format(home=home).encode(),
    }
    write_files(home, files)
    for source, module in ("tls_token", "token.so"), ("tls_engine", "files.so"):
        source = source_of(f"encryption/{source}")
        output_of(CC, *FLAGS, "-shared", "-fPIC", source, "-o", home / module)
    env = {**attempts.env, "OPENSSL_CONF": home / "openssl.cnf", "OPENSSL_ENGINES": home}

    def connect(**options):
        line = tls_server.conninfo(user="by_cert", sslcert="client.crt", **options)
        return attempts.program.on_ours(
            "attempt", "tidily", stdin=line, env=env, under=["setsid", "--wait"]
        )

    return connect


@pytest.mark.parametrize(
    ("pin", "outcome", "seen_by_token"),
    [("1234", ACCEPTED, "login\n"), ("4321", "PIN is wrong", "login\n"), (None, "needs a", "")],
)
def test_a_provider(connect, pin, outcome, seen_by_token):
    run = connect(sslkey="token:client.der", sslpassword=pin)
    assert outcome in run.stdout
    assert run.stderr == seen_by_token


@pytest.mark.parametrize(("pin", "outcome"), [("1234", ACCEPTED), ("4321", "bad decrypt")])
def test_an_engine(connect, pin, outcome):
    run = connect(sslkey="files:locked.key", sslpassword=pin)
    assert outcome in run.stdout
    assert "PIN:" not in run.stderr
