"""An `sslkey` with a colon: a provider's URI, or a file's name where OpenSSL has no engines."""

import pytest

from support.tls import write_files

ACCEPTED = "as /CN=by_cert"


@pytest.fixture
def expect(attempts, tls_server, pki, home):
    client = pki.root.issue("by_cert")
    files = {
        "client.crt": client.pem,
        "client.key": client.key_file(),
        "client.der": client.key_file(der=True),
        "both.pem": client.pem + client.key_file(),
        "locked.key": client.key_file(password="secret"),
        "exposed.key": client.key_file(),
        "other.key": pki.stranger.key_file(),
        "backup:1.key": client.key_file(),
        "file:named.key": client.key_file(),
        "pin-value=1234": b"garbage\n",
    }
    write_files(home, files)
    (home / "exposed.key").chmod(0o644)
    usual = tls_server.conninfo(user="by_cert", sslmode="require", sslcert="client.crt")

    def expect(*cases):
        stdin = "\n".join(f"{usual} sslkey={options}" for options, _ in cases)
        run = attempts.program.on_ours("attempt", "tidily", stdin=stdin, env=attempts.env)
        for (options, expected), line in zip(cases, run.stdout.splitlines(), strict=True):
            assert expected in line, options
        return run

    return expect


def test_a_key_from_a_provider(expect, home):
    run = expect(
        (f"file:{home}/client.key", ACCEPTED),
        (f"file://{home}/client.der", ACCEPTED),
        (f"FILE://localhost{home}/both.pem", ACCEPTED),
        (f"file:{home}/locked.key sslpassword=secret", ACCEPTED),
        (f"file:{home}/locked.key sslpassword=wrong", "could not load private key URI"),
        (f"file:{home}/other.key", "key values mismatch"),
        (f"file:{home}/client.crt", "holds no private key"),
        (f"file:{home}/absent.key", "certificate present, but not private key file"),
        (f"file:{home}/exposed.key", "has group or world access"),
        (f"file://localhost{home}/exposed.key", "has group or world access"),
        (f"file:{home}/pin-value=1234", f'URI \\"file:{home}/\\"'),
        (f"file:{home}/absent;pin-value=1234", f'key file \\"{home}/absent;\\"'),
        ("absent:token=app;pin-value=1234", "absent"),
    )
    assert "pin-value" not in run.stdout
    assert run.stderr == ""


def test_any_other_name_with_a_colon(expect, has_engines):
    no_engine = "could not load SSL engine"
    no_file = 'certificate present, but not private key file \\"absent:key\\"'
    expect(
        ("backup:1.key", no_engine if has_engines else ACCEPTED),
        ("file:named.key", no_engine if has_engines else ACCEPTED),
        ("absent:key", no_engine if has_engines else no_file),
    )
