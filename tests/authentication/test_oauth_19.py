"""The second version of the token hook, and PGOAUTHDEBUG's list, compared with libpq 19."""

import pytest

from support.oauth import CLIENT, DISCOVERY, oauth_cluster

LOGGED_IN = "logged in as oauth:alice\n"


@pytest.fixture(scope="module")
def issuer(closed_port):
    return f"https://127.0.0.1:{closed_port}/realm"


@pytest.fixture(scope="module")
def cluster(new_cluster, pg18, shared_directory, issuer):
    with oauth_cluster(new_cluster, pg18, shared_directory, issuer) as cluster:
        yield cluster


@pytest.fixture
def log_in(program19, cluster, issuer):
    def log_in(hook, scenario="blocking", uri=issuer, **env):
        options = {"user": "alice", "oauth_issuer": uri, "oauth_client_id": "app"}
        conninfo = cluster.conninfo(sslmode="disable", **options)
        return program19(*CLIENT).compare(scenario, hook, "alice", conninfo=conninfo, env=env)

    return log_in


@pytest.mark.parametrize("hook", ["token", "async"])
@pytest.mark.parametrize(("scenario", "suffix"), [("blocking", ""), ("polling", DISCOVERY)])
def test_the_hook_is_told_the_issuer(log_in, issuer, hook, scenario, suffix):
    output = log_in(hook, scenario, issuer + suffix, HOOK_V2=1).stdout
    assert f'issuer: "{issuer}"' in output
    assert output.endswith(LOGGED_IN)


@pytest.mark.parametrize(
    ("hook", "env", "questions"),
    [("async", {"HOOK_V2": 1}, "2"), ("failure", {"HOOK_V2": 1}, "2"), ("async", {}, "21")],
)
def test_the_first_version_is_asked_if_the_second_is_declined(log_in, hook, env, questions):
    lines = log_in(hook, SHOW_QUESTIONS=1, **env).stdout.splitlines()
    assert [line for line in lines if "asked" in line] == [f"asked {n}" for n in questions]


@pytest.mark.parametrize("hook", ["failure", "async_failure"])
@pytest.mark.parametrize(
    ("error", "ending"), [(None, ""), ("", ": "), ("no %s for Zo\udceb", r": no %s for Zo\xeb")]
)
def test_the_hooks_error_is_added_to_the_message(log_in, hook, error, ending):
    output = log_in(hook, HOOK_V2=1, HOOK_ERROR=error).stdout
    assert f"failed: user-defined OAuth flow failed{ending}\n" in output
    assert output.count("cleanup") == 1


def test_an_error_does_not_fail_a_flow_that_has_a_token(log_in):
    assert log_in("async", HOOK_V2=1, HOOK_ERROR="unused").stdout.endswith(LOGGED_IN)


def unsafe(item):
    return f'WARNING: PGOAUTHDEBUG option "{item}" is unsafe (ignored)'


def unknown(item):
    return f'WARNING: unrecognized PGOAUTHDEBUG option "{item}" (ignored)'


@pytest.mark.parametrize(
    ("value", "allows_http", "warnings"),
    [
        ("UNSAFE", True, []),
        ("UNSAFE:http", True, []),
        ("UNSAFE:,trace,,http,", True, []),
        ("UNSAFE:HTTP,http, trace", True, [unknown("HTTP"), unknown(" trace")]),
        ("", False, []),
        ("UNSAFE:", False, []),
        ("UNSAFE:trace,dos-endpoint,call-count,plugin-errors", False, []),
        ("call-count,plugin-errors", False, []),
        ("http,trace,dos-endpoint", False, [*map(unsafe, ["http", "trace", "dos-endpoint"])]),
        ("UNSAFE,http", False, [unknown("UNSAFE"), unsafe("http")]),
        ("call-count,UNSAFE:http", False, [unknown("UNSAFE:http")]),
        ("1", False, [unknown("1")]),
    ],
)
def test_the_list_of_debugging_options(log_in, issuer, value, allows_http, warnings):
    run = log_in("token", uri=issuer.replace("https", "http") + DISCOVERY, PGOAUTHDEBUG=value)
    assert (LOGGED_IN if allows_http else "must use HTTPS") in run.stdout
    assert run.stderr.splitlines() == warnings
