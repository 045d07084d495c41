"""The lock that an application can share with the library."""

import pytest

from support.kerberos import USER


@pytest.mark.parametrize("scenario", ["replace_and_restore", "the_default_is_a_mutex"])
def test_handlers(program, scenario):
    program("connection/thread_lock").compare(scenario)


def test_an_ordinary_login_does_not_take_it(program, server):
    run = program("connection/thread_lock").compare(
        "count_while_connecting", conninfo=server.conninfo()
    )
    assert run.stdout == "in after 0\n"


@pytest.mark.parametrize(
    ("service", "outcome"), [("postgres", "in after 2\n"), ("absent", "out after 1\n")]
)
def test_each_step_of_a_kerberos_login_takes_it(program, gss_server, ticket, service, outcome):
    options = {"user": USER, "gssencmode": "disable", "sslmode": "disable", "krbsrvname": service}
    conninfo = gss_server.conninfo(**options)
    run = program("connection/thread_lock").compare(
        "count_while_connecting", conninfo=conninfo, env=ticket
    )
    assert run.stdout == outcome
