"""TLS while the process exits."""

import pytest

from support.tls import PASSWORD, WITH_OPENSSL, write_files


@pytest.fixture
def exiting(program):
    return program("encryption/tls_exit", flags=WITH_OPENSSL)


@pytest.fixture
def surroundings(tls_server, pki, home, openssl):
    write_files(home, {"root.crt": pki.root.pem})
    # Kerberos has destructors of its own, which can abort a thread that looks for a ticket.
    options = {"sslmode": "verify-full", "sslrootcert": "root.crt", "gssencmode": "disable"}
    conninfo = tls_server.conninfo(user="by_scram", password=PASSWORD, **options)
    return {"conninfo": conninfo, "env": openssl}


@pytest.mark.no_valgrind("the threads never finish their connections")
def test_main_returns_while_threads_connect(exiting, surroundings):
    for _ in range(5):
        exiting.on_ours("return_while_threads_connect", **surroundings)


def test_an_exit_handler_can_connect(exiting, surroundings):
    run = exiting.on_ours("connect_in_an_exit_handler", **surroundings)
    assert run.stdout.count('"works"') == 3


@pytest.mark.no_valgrind("OpenSSL frees nothing after its clean-up")
def test_connecting_fails_once_the_application_has_cleaned_openssl_up(exiting, surroundings):
    run = exiting.on_ours("connect_in_an_exit_handler", "first", **surroundings)
    established, new, half_way = run.stdout.splitlines()
    assert '"works"' in established
    assert "could not create SSL context: no SSL error reported" in new
    assert "could not establish SSL connection: no SSL error reported" in half_way
