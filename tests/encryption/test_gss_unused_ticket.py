"""Under gssencmode=prefer, a ticket that does not serve costs little."""

import contextlib
import socket
import time

import pytest

from support.tap import Tap
from support.tls import PASSWORD


@pytest.fixture
def attempt(program, ticket):
    def attempt(*lines, **env):
        stdin = "\n".join(lines)
        run = program("authentication/gss").on_ours("attempt", stdin=stdin, env=ticket | env)
        return run.stdout.splitlines()

    return attempt


@pytest.fixture
def silent_kdc(realm, home):
    """The environment of a user whose KDC never answers, and a count of the requests to it."""

    def requests():
        count = 0
        with contextlib.suppress(BlockingIOError):
            while udp.recv(4096, socket.MSG_DONTWAIT):
                count += 1
        return count

    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        text = realm.configuration.read_text()
        (home / "krb5.conf").write_text(text.replace(f":{realm.port}", f":{udp.getsockname()[1]}"))
        yield {"KRB5_CONFIG": home / "krb5.conf"}, requests


def kdc_requests(realm):
    return (realm.directory / "log").read_text().count("TGS_REQ")


@pytest.mark.parametrize("service", ["absent", "foreign"])
def test_twenty_logins_try_it_once(attempt, gss_server, realm, service):
    def cost(logins):
        before = kdc_requests(realm)
        with Tap(gss_server.port) as tap:
            line = tap.conninfo(user="by_scram", password=PASSWORD, krbsrvname=service)
            outcomes = attempt(*[line] * logins)
        assert [outcome[:8] for outcome in outcomes] == ["over TLS"] * logins
        return tap.connections, kdc_requests(realm) - before

    dials, requests = cost(1)
    assert dials == 2
    assert requests > 0
    # A ticket that was issued is in the credential cache by now.
    assert cost(20) == (21, requests if service == "absent" else 0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"oxipq_caches": 0}, {"oxipq_caches": 0}),
        ({}, {"user": "only_tls"}),
        ({}, {"dbname": "template1"}),
        ({}, {"krbsrvname": "foreign"}),
        ({}, {"require_auth": "gss"}),
        ({"password": PASSWORD}, {}),
        ({}, {"host": "db.test", "hostaddr": "127.0.0.1"}),
    ],
)
def test_another_login_tries_it_again(attempt, gss_server, first, second):
    with Tap(gss_server.port) as tap:
        attempt(*(tap.conninfo(**{"krbsrvname": "absent"} | each) for each in (first, second)))
    assert tap.connections == 4


def test_a_login_that_needs_it_always_tries_it(attempt, gss_server):
    line = gss_server.conninfo(krbsrvname="absent")
    outcomes = attempt(line, f"{line} gssencmode=require", *[f"{line} user=only_gss"] * 2)
    assert ["not found in Kerberos" in each for each in outcomes] == [False, True, True, True]


def test_a_silent_kdc_is_given_up_within_connect_timeout(attempt, gss_server, silent_kdc):
    env, requests = silent_kdc
    start = time.monotonic()
    with Tap(gss_server.port) as tap:
        outcomes = attempt(*[tap.conninfo(connect_timeout=2, sslmode="disable")] * 5, **env)
    assert 1.5 <= time.monotonic() - start < 15
    # A busy machine may miss the first login, for which half a second is left.
    missed = "timeout expired" in outcomes[0]
    assert all(outcome.startswith("in the clear") for outcome in outcomes[missed:])
    assert tap.connections == 6 + missed
    assert requests() > 0


def test_the_error_names_a_silent_kdc(attempt, gss_server, silent_kdc):
    [outcome] = attempt(gss_server.conninfo(user="only_gss", connect_timeout=1), **silent_kdc[0])
    assert "the KDC did not answer in time" in outcome


def test_a_timeout_changes_nothing_where_the_kdc_answers(gss_attempts, gss_server, same_gssapi):
    line = gss_server.conninfo(connect_timeout=30)
    gss_attempts.expect(
        (f"{line} user=by_gss gssdelegation=1", "over GSS as by_gss@OXIPQ.TEST, delegated"),
        (f"{line} user=only_gss krbsrvname=absent", "not found in Kerberos database"),
        **same_gssapi,
    )


def test_the_callers_choice_of_credentials_holds(program, gss_server, ticket, home):
    env = ticket | {"KRB5CCNAME": f"FILE:{home}/none", "CHOSEN": ticket["KRB5CCNAME"]}
    conninfo = gss_server.conninfo(user="only_gss", connect_timeout=30)
    program("authentication/gss").compare("cache_of_this_thread", conninfo=conninfo, env=env)
