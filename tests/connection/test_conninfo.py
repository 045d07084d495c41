"""Connection strings, defaults, the order of precedence, and the checks on options."""

import re

import pytest

from support.options import SETTLED, save, shown


@pytest.mark.parametrize("scenario", ["declarations", "every_variable", "examples"])
def test_arrays_of_options(program, scenario):
    program("connection/conninfo").compare(scenario)


def test_a_null_string_is_an_error(program):
    run = program("connection/conninfo").on_ours("null_string")
    assert shown(run)["error"] == r"connection string is a null pointer\n"


@pytest.mark.parametrize(
    ("scenario", "errors"),
    [
        ("random_keyword_strings", ["missing", "unterminated", "invalid connection"]),
        (
            "random_uris",
            [
                "end of string reached",
                "IPv6 host address may not be empty",
                "unexpected character",
                "extra key/value",
                "missing key/value",
                "invalid URI query parameter",
                "invalid percent-encoded",
                "forbidden value",
                "unexpected spaces",
            ],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_random_strings_get_stocks_answer_unless_it_may_hold_a_secret(program, scenario, errors):
    parser = program("connection/conninfo")
    stock, ours = parser.on_stock(scenario).stdout, parser.on_ours(scenario).stdout
    answers = list(zip(stock.split("input: "), ours.split("input: "), strict=True))
    different = [(theirs, mine) for theirs, mine in answers if theirs != mine]
    for theirs, mine in different:
        text = mine.partition("\n")[0]
        if re.fullmatch(r'"postgres.*( |\\x09)"', text) and "\nerror: " not in mine:
            continue  # Blanks after a URI are dropped.
        if r"separator \"=\" in URI query parameter: \"options\"" in theirs:
            continue  # It may hold pairs.
        assert "is not shown" in mine, theirs
        assert re.search(r"password|(:|port=).*@", text.split("://", 1)[-1]), theirs
        assert "\nerror: " in theirs or re.search(r'error: "invalid (host|port) value', mine), mine
    assert len(different) < len(answers) / 8
    assert [error for error in errors if f'error: "{error}' not in ours] == []


@pytest.mark.parametrize(
    ("scenario", "errors"),
    [
        ("random_parameters", ["invalid connection option", "definition of service"]),
        ("random_logins", ["unterminated", SETTLED]),
        ("random_host_lists", ["could not match 2 host", "could not match 2 port"]),
        ("random_auth_lists", ["negative", "require_auth method", "invalid", SETTLED]),
        (
            "random_checks",
            [
                "invalid require_auth",
                "invalid channel_binding",
                "invalid sslmode",
                "invalid sslnegotiation",
                r"weak sslmode \"prefer\" may not be used with sslnegotiation",
                r"weak sslmode \"require\" may not be used with sslrootcert",
                r"invalid \"ssl_min_protocol_version\"",
                r"invalid \"ssl_max_protocol_version\"",
                "invalid SSL protocol version range",
                "invalid sslcertmode",
                "invalid gssencmode",
                "invalid target_session_attrs",
                r"invalid SCRAM client key\n",
                "invalid SCRAM client key length: 33",
                r"invalid SCRAM server key\n",
                "invalid SCRAM server key length: 0",
                "invalid load_balance_hosts",
                "invalid min_protocol_version",
                "invalid max_protocol_version",
                SETTLED,
                "invalid port number",
                "invalid integer value",
                "connection to server on socket",
            ],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_random_input_gets_stocks_answer(program, scenario, errors):
    output = program("connection/options").compare(scenario).stdout
    assert [error for error in errors if f'error: "{error}' not in output] == []


def test_later_parameters_override_an_expanded_dbname(program):
    program("connection/options").compare("parameter_order")


def test_string_beats_service_beats_environment_beats_default(program, home):
    save(home / ".pg_service.conf", "[s]\nuser=service\ndbname=service\n")
    env = {"PGUSER": "variable", "PGDATABASE": "variable", "PGKRBSRVNAME": "variable"}
    got = shown(program("connection/options").compare("string", "service=s user=string", env=env))
    assert (got["PQuser"], got["PQdb"], got["krbsrvname"]) == ("string", "service", "variable")


def test_an_empty_value_hides_the_variable(program):
    env = {"PGUSER": "someone", "PGDATABASE": "variable"}
    got = shown(
        program("connection/options").compare("string", "dbname='' host='' port=''", env=env)
    )
    assert (got["PQdb"], got["PQhost"], got["PQport"]) == ("someone", "(default)", "5432")


@pytest.mark.parametrize(
    ("conninfo", "env", "sslmode"),
    [
        ("", {"PGREQUIRESSL": "1"}, "require"),
        ("", {"PGREQUIRESSL": "0"}, "prefer"),
        ("", {"PGREQUIRESSL": "1", "PGSSLMODE": "allow"}, "allow"),
        ("requiressl=0", {"PGSSLMODE": "require"}, "prefer"),
        ("sslrootcert=system", {}, "verify-full"),
        ("", {"PGSSLROOTCERT": "system"}, "verify-full"),
        ("sslrootcert=system", {"PGREQUIRESSL": "1"}, "require"),
    ],
)
def test_the_default_of_sslmode(program, conninfo, env, sslmode):
    got = shown(program("connection/options").compare("string", conninfo, env=env))
    assert got.get("sslmode", "prefer") == sslmode


@pytest.mark.parametrize(
    ("uri", "sslmode"),
    [
        ("postgresql://db?ssl=true", "require"),
        ("jdbc:postgresql://db?ssl=true", "verify-full"),
        (" jdbc:postgresql://db?ssl=true&ssl=true", "verify-full"),
        ("jdbc:postgresql://db?ssl=true&sslmode=require", "require"),
        ("jdbc:postgresql://db?ssl=true&sslmode=disable", "disable"),
        ("jdbc:postgresql://db?sslmode=require&ssl=true", "require"),
        ("jdbc:postgresql://db?sslmode=verify-ca&ssl=true", "verify-ca"),
        ("jdbc:postgresql://db?sslmode=verify-full&ssl=true", "verify-full"),
        ("jdbc:postgresql://db?sslmode=prefer&ssl=true", "require"),
    ],
)
def test_what_ssl_true_means(program, uri, sslmode):
    assert shown(program("connection/options").on_ours("string", uri))["sslmode"] == sslmode


def test_jdbcs_ssl_true_verifies_the_server(logins, tls_server, pki, home):
    save(home / "root", pki.root.pem)
    rest = f":{tls_server.port}/postgres?user=postgres&ssl=true&sslrootcert=root"
    hosts = "127.0.0.1", "quick-1.test"
    named, other = logins.on_ours(*(f"jdbc:postgresql://{host}{rest}" for host in hosts))
    assert (named.ok, other.ok) == (1, 0)
    assert 'does not match host name "quick-1.test"' in other.error


@pytest.mark.parametrize(("locale", "encoding"), [("C", "SQL_ASCII"), ("C.UTF-8", "UTF8")])
def test_client_encoding_auto(program, locale, encoding):
    run = program("connection/options").compare(
        "checked", "client_encoding=auto", env={"LC_ALL": locale}
    )
    assert shown(run)["client_encoding"] == encoding


@pytest.mark.parametrize(
    "option",
    [
        "connect_timeout",
        "keepalives",
        "keepalives_idle",
        "keepalives_interval",
        "keepalives_count",
        "tcp_user_timeout",
    ],
)
def test_numbers_that_are_checked_while_connecting(program, server, option):
    def error_with(value):
        conninfo = server.conninfo(**{option: value})
        return shown(program("connection/options").compare("log_in", conninfo))["error"]

    assert error_with(" +5 ") == ""
    assert "invalid integer value" not in error_with(-1)
    for value in "", "5s", 2**31:
        assert "invalid integer value" in error_with(value)


@pytest.mark.parametrize(
    ("variable", "good", "bad"),
    [
        ("OXIPQ_SEND_BUFFER", ["", 0, 8192, 2**31 - 1, "64kB"], ["64k", -1, 2**31]),
        ("OXIPQ_MAX_RESULT_BYTES", ["", 1, 2**40, "1GB"], ["1gb", -1, 0, 2**64]),
        ("OXIPQ_DIRECT_SEND", ["", 0, 1], ["of", 2]),
        ("OXIPQ_ASYNC_CONNECT", ["", 0, 1], ["always", "1 1"]),
        ("OXIPQ_CACHES", ["", 0, 1], ["none", "00"]),
    ],
)
def test_our_own_variables_are_checked(program, server, variable, good, bad):
    def error_with(value):
        run = program("connection/options").on_ours(
            "log_in", server.conninfo(), env={variable: value}
        )
        return shown(run)["error"]

    for value in good:
        assert error_with(value) == ""
    for value in bad:
        assert error_with(value).startswith(rf"invalid {variable} value: \"{value}\"")
