"""Client certificates and their keys, and the functions about TLS."""

import pytest

from support.certificates import rsa_key
from support.compiler import CC, FLAGS, scenarios, source_of
from support.project import output_of
from support.tls import WITH_OPENSSL, write_files

ACCEPTED = "as /CN=by_cert"


@pytest.fixture(scope="module")
def files(pki):
    client = pki.root.issue("by_cert")
    with_rsa = pki.root.issue("by_cert", key=rsa_key())
    middle = pki.root.issue("middle", is_authority=True)
    distant = middle.issue("by_cert")
    expired = pki.root.issue("by_cert", days=(-2, -1), key=client.key)
    return {
        "root.crt": pki.root.pem,
        "client.crt": client.pem,
        "client.key": client.key_file(),
        "client.der": client.key_file(der=True),
        "both.pem": client.pem + client.key_file(),
        "locked.key": client.key_file(password="secret", traditional=True),
        "locked.p8": client.key_file(password="secret"),
        "rsa.crt": with_rsa.pem,
        "rsa.key": with_rsa.key_file(traditional=True),
        "distant.crt": distant.pem,
        "distant.key": distant.key_file(),
        "chain.crt": distant.pem + middle.pem,
        "root-and-middle.crt": pki.root.pem + middle.pem,
        "expired.crt": expired.pem,
        "foreign.crt": pki.stranger.issue("by_cert", key=client.key).pem,
        "misnamed.crt": pki.root.issue("somebody", key=client.key).pem,
        "garbage": b"garbage\n",
    }


@pytest.fixture
def using(tls_server, files, home):
    write_files(home, files)

    def using(sslcert, sslkey="client.key", **options):
        usual = {"user": "by_cert", "sslmode": "require", "sslcert": sslcert, "sslkey": sslkey}
        return tls_server.conninfo(**{**usual, **options})

    return using


def test_forms_of_key_and_certificate(attempts, using):
    attempts.expect(
        (using("client.crt"), ACCEPTED),
        (using("client.crt", ssl_max_protocol_version="TLSv1.2"), ACCEPTED),
        (using("client.crt", "client.der"), ACCEPTED),
        (using("both.pem", "both.pem"), ACCEPTED),
        (using("rsa.crt", "rsa.key"), ACCEPTED),
        (using("chain.crt", "distant.key"), ACCEPTED),
        (using("distant.crt", "distant.key", sslrootcert="root-and-middle.crt"), ACCEPTED),
        # Nothing of the connections before is left in the context that they share.
        (using("absent.crt"), "requires a valid client certificate"),
    )


def test_certificates_that_the_server_refuses(attempts, using):
    attempts.expect(
        (using("distant.crt", "distant.key"), "alert unknown ca"),
        (using("foreign.crt"), "alert unknown ca"),
        (using("expired.crt"), "alert certificate expired"),
        (using("misnamed.crt"), "certificate authentication failed"),
    )


def test_files_that_cannot_be_used(attempts, using, home):
    (home / "loop").symlink_to("loop")
    (home / "distant.key").chmod(0o604)
    attempts.expect(
        (using("loop"), "could not open certificate file"),
        (using("garbage"), "could not read certificate file"),
        (using("garbage/below"), "requires a valid client certificate"),
        (using("client.crt", "absent"), "certificate present, but not private key file"),
        (using("client.crt", "loop"), "could not stat private key file"),
        (using("client.crt", "."), "is not a regular file"),
        (using("chain.crt", "distant.key"), "has group or world access"),
        (using("client.crt", "garbage"), "could not load private key file"),
        (using("chain.crt", "client.key"), "key values mismatch"),
        (using("client.crt", "rsa.key"), "certificate does not match private key file"),
    )


def test_encrypted_keys(attempts, using):
    refused = "could not load private key file"
    run = attempts.expect(
        (using("client.crt", "locked.key", sslpassword="secret"), ACCEPTED),
        (using("client.crt", "locked.p8", sslpassword="secret"), ACCEPTED),
        (using("client.crt", "locked.p8", sslpassword="wrong"), refused),
        (using("client.crt", "client.key", sslpassword="unused"), ACCEPTED),
    )
    assert run.stderr == ""


def test_without_a_password_openssl_prompts(attempts, using):
    # With no terminal it reads standard input, which has ended by then.
    run = attempts.expect((using("client.crt", "locked.key"), "could not load private key file"))
    assert "pass phrase" in run.stderr


def test_files_in_the_home_directory(attempts, using, files, home):
    names = {"client.crt": "postgresql.crt", "client.key": "postgresql.key"}
    write_files(home / ".postgresql", {names[name]: files[name] for name in names})
    attempts.expect((using(None, None), ACCEPTED), (using("", ""), ACCEPTED))


def test_sslcertmode(attempts, using):
    def in_mode(mode, certificate, **options):
        return using(certificate, user="postgres", sslcertmode=mode, **options)

    attempts.expect(
        (in_mode("disable", "client.crt"), "as nobody"),
        (in_mode("disable", "garbage"), "as nobody"),
        (in_mode("allow", "client.crt"), ACCEPTED),
        (in_mode("allow", "absent.crt"), "as nobody"),
        (in_mode("require", "client.crt"), ACCEPTED),
        (in_mode("require", "client.crt", ssl_max_protocol_version="TLSv1.2"), ACCEPTED),
        (in_mode("require", "absent.crt"), "accepted connection without a valid SSL certificate"),
        (in_mode("require", "client.crt", sslmode="disable"), "did not request an SSL certificate"),
    )


def test_engine_keys(attempts, using, home):
    output_of(
        CC, *FLAGS, "-shared", "-fPIC", source_of("encryption/tls_engine"), "-o", home / "files.so"
    )
    run = attempts.expect(
        (using("client.crt", "files:client.key"), ACCEPTED),
        (using("client.crt", "absent:client.key"), "could not load SSL engine"),
        (using("client.crt", "files:absent:key"), 'could not read private SSL key \\"absent:key'),
        (using("client.crt", "files:distant.key"), "could not load private SSL key"),
        (using("client.crt", "files:rsa.key"), "certificate does not match private key file"),
        OPENSSL_ENGINES=home,
    )
    assert run.stderr.count("files started") == 4
    broken = using("client.crt", "files:client.key"), "could not initialize SSL engine"
    attempts.expect(broken, OPENSSL_ENGINES=home, BROKEN_ENGINE=1)
    with_pin = using("client.crt", "files:token=app;pin-value=1234")
    env = {**attempts.env, "OPENSSL_ENGINES": home}
    run = attempts.program.on_ours("attempt", stdin=with_pin, env=env)
    assert 'could not read private SSL key \\"token=app;\\"' in run.stdout


@pytest.mark.parametrize("scenario", scenarios("encryption/tls_api"))
def test_functions(program, tls_server, using, openssl, scenario):
    conninfo = tls_server.conninfo(sslmode="require")
    if scenario == "cancel":
        verifying = {"sslmode": "verify-ca", "sslrootcert": "root.crt"}
        conninfo = using("client.crt", "locked.key", sslpassword="secret", **verifying)
    api = program("encryption/tls_api", flags=WITH_OPENSSL)
    api.compare(scenario, conninfo=conninfo, env=openssl)
