"""OAUTHBEARER and the auth-data hook, compared with stock. The issuer is only ever named."""

import json

import pytest

from support import wire
from support.oauth import CLIENT, CONTINUE, DISCOVERY, FINAL, SASL, SCOPE, answering, oauth_cluster

LOGGED_IN = "logged in as oauth:alice\n"


@pytest.fixture(scope="module")
def issuer(closed_port):
    return f"https://127.0.0.1:{closed_port}/realm"


@pytest.fixture(scope="module")
def cluster(new_cluster, pg18, shared_directory, issuer):
    with oauth_cluster(new_cluster, pg18, shared_directory, issuer) as cluster:
        yield cluster


@pytest.fixture
def conninfo(cluster, issuer):
    def conninfo(peer=cluster, **overrides):
        usual = {"user": "alice", "oauth_issuer": issuer, "oauth_client_id": "app"}
        return peer.conninfo(**usual | {"sslmode": "disable"} | overrides)

    return conninfo


@pytest.fixture
def log_in(program, conninfo):
    def log_in(scenario="blocking", hook="token", owner="alice", env=None, **options):
        surroundings = {"conninfo": conninfo(**options), "env": env or {}}
        return program(*CLIENT).compare(scenario, hook, owner, **surroundings).stdout

    return log_in


def test_setting_the_hook(program):
    program(*CLIENT).compare("setting_the_hook")


@pytest.mark.parametrize("scenario", ["blocking", "polling", "reset"])
@pytest.mark.parametrize("hook", ["token", "async"])
@pytest.mark.parametrize("suffix", ["", DISCOVERY])
def test_the_hook_supplies_a_token(log_in, issuer, scenario, hook, suffix):
    output = log_in(scenario, hook, oauth_issuer=issuer + suffix)
    assert f'openid_configuration: "{issuer}{DISCOVERY}"' in output
    # Given the document's address, the client asks the hook before it asks the server.
    assert ("scope: NULL" if suffix else f'scope: "{SCOPE}"') in output
    assert output.endswith(LOGGED_IN)


@pytest.mark.parametrize("scenario", ["blocking", "polling"])
@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("failure", "failed"),
        ("nothing", "provided neither a token nor an async callback"),
        ("async_failure", "failed"),
        ("async_without_token", "did not provide a token"),
        ("async_without_socket", "did not provide a socket for polling"),
    ],
)
def test_a_hook_that_gives_no_token(log_in, scenario, hook, message):
    output = log_in(scenario, hook)
    assert f"failed: user-defined OAuth flow {message}\n" in output
    assert output.count("cleanup") == 1


@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_a_wrong_token_is_refused(log_in, sslmode):
    output = log_in(owner="mallory", sslmode=sslmode)
    assert 'OAuth bearer authentication failed for user "alice"' in output
    assert output.count("hook:") == 1


def test_leaving_in_mid_flow_cleans_up_once(log_in):
    assert log_in("finish_in_mid_flow", "async").endswith("stopped\ncleanup: user alice\n")
    output = log_in("reset_in_mid_flow", "async")
    assert output.count("cleanup") == 2
    assert output.endswith(LOGGED_IN)


def test_connect_timeout_ends_a_flow_and_the_next_host_gets_a_new_one(log_in, cluster):
    hosts = {"host": "127.0.0.1,127.0.0.1", "port": f"{cluster.port},{cluster.port}"}
    output = log_in(hook="async_stall", connect_timeout=1, **hosts)
    assert output.count("hook:") == output.count("cleanup") == output.count("timeout expired") == 2


def test_one_token_serves_every_host(log_in, cluster):
    hosts = {"host": "127.0.0.1,127.0.0.1", "port": f"{cluster.port},{cluster.port}"}
    output = log_in(target_session_attrs="prefer-standby", **hosts)
    assert output.count("hook:") == 1
    assert output.endswith(LOGGED_IN)


@pytest.mark.parametrize(("hook", "outcome"), [("async", LOGGED_IN), ("async_stall", "timeout")])
def test_the_flow_under_asynchronous_connect(program, conninfo, hook, outcome):
    surroundings = {"conninfo": conninfo(connect_timeout=2), "env": {"OXIPQ_ASYNC_CONNECT": 1}}
    assert outcome in program(*CLIENT).on_ours("polling", hook, "alice", **surroundings).stdout


@pytest.mark.parametrize(
    ("thrower", "events"),
    [
        ("hook", "hook/caught hook"),
        ("async", "hook/async/caught async/cleanup"),
        ("cleanup", "hook/async/cleanup/caught cleanup"),
    ],
)
def test_callbacks_may_throw(program, conninfo, thrower, events):
    run = program("authentication/oauth/throwing.cpp").on_ours(
        "throw_from", thrower, conninfo=conninfo()
    )
    assert run.stdout.splitlines() == events.split("/")


@pytest.mark.no_valgrind("it searches the heap, which Valgrind replaces")
@pytest.mark.parametrize("hook", ["token", "async"])
def test_the_token_is_wiped(program, conninfo, hook):
    # It is long, because the allocator itself overwrites the start of a free block.
    owner = "somebody-whose-name-appears-nowhere-else"
    run = program(*CLIENT).on_ours("token_is_wiped", hook, owner, conninfo=conninfo())
    assert "OAuth bearer authentication failed" in run.stdout


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({"sslmode": "require"}, LOGGED_IN),
        ({"oauth_scope": "mine"}, 'scope: "mine"'),
        ({"oauth_scope": ""}, 'scope: ""'),
        ({"oauth_issuer": None}, "oauth_issuer and oauth_client_id are not both set"),
        ({"oauth_client_id": None}, "oauth_issuer and oauth_client_id are not both set"),
        ({"require_auth": "oauth"}, LOGGED_IN),
        ({"require_auth": "!scram-sha-256"}, LOGGED_IN),
        ({"require_auth": "!oauth"}, "server requested OAUTHBEARER authentication"),
        ({"require_auth": "scram-sha-256"}, "server requested OAUTHBEARER authentication"),
        ({"require_auth": "md5"}, "server requested SASL authentication"),
        ({"channel_binding": "require", "sslmode": "require"}, "did not offer an authentication"),
    ],
)
def test_options(log_in, options, outcome):
    assert outcome in log_in(**options)


@pytest.mark.parametrize(
    ("uri", "outcome"),
    [
        ("https://{host}/.well-known/openid-configuration/realm", LOGGED_IN),
        ("https://{host}/.well-known/oauth-authorization-server/realm", LOGGED_IN),
        ("HTTPS://{host}/.well-known/openid-configuration", LOGGED_IN),
        ("https://{host}/realm/", "is incompatible with oauth_issuer"),
        ("http://{host}/.well-known/openid-configuration", "must use HTTPS"),
        ("https://{host}/?/.well-known/openid-configuration", "query or fragment"),
        ("https://{host}/.well-known/openid-configuration#", "query or fragment"),
        ("https://.well-known/openid-configuration", "is not a .well-known URI"),
        ("https://{host}/.well-known/other", "unsupported .well-known suffix"),
        ("https://{host}/.well-known/openid-configuration-2", "unsupported .well-known suffix"),
        ("https://{host}/a/.well-known/openid-configuration/b", "uses an invalid format"),
    ],
)
def test_forms_of_oauth_issuer(log_in, closed_port, uri, outcome):
    assert outcome in log_in(oauth_issuer=uri.format(host=f"127.0.0.1:{closed_port}"))


@pytest.mark.parametrize(("value", "outcome"), [("UNSAFE", LOGGED_IN), ("", "must use HTTPS")])
def test_plain_http_needs_unsafe_debugging(log_in, issuer, value, outcome):
    uri = issuer.replace("https", "http") + DISCOVERY
    assert outcome in log_in(oauth_issuer=uri, env={"PGOAUTHDEBUG": value})


def test_the_document_cannot_move(log_in, issuer):
    uri = f"{issuer}/.well-known/oauth-authorization-server"
    assert "discovery document has moved" in log_in(hook="async", oauth_issuer=uri)


def challenge(issuer):
    fields = {"status": "invalid_token", "openid-configuration": issuer + DISCOVERY}
    return wire.authentication(CONTINUE, json.dumps(fields).encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"status": "invalid_token"}', "no discovery metadata was provided"),
        (b'{"status": "insufficient_scope"}', "rejected OAuth bearer token: insufficient_scope"),
        (b'{"a": {"status": "invalid_token"}}', "error response without a status"),
        (b'{"status": "a\0"}', "embedded NULL"),
        (b'{"status": "\\u0000"}', "cannot be converted to text"),
        (b'{"status": "\xff"}', "not valid UTF-8"),
        (b'{"status": 1}', 'field "status" must be a string'),
        (b'{"scope": []}', 'field "scope" must be a string'),
        (b'{"openid-configuration": null}', 'field "openid-configuration" must be a string'),
        (b'{"status": "a", "status": "b"}', 'field "status" is duplicated'),
        (b"[]", "top-level element must be an object"),
        (b'{"a": [[[[[[[]]]]]]]}', "error response without a status"),
        (b'{"a": [[[[[[[[]]]]]]]]}', "JSON is too deeply nested"),
        (b'{"status":', "The input string ended unexpectedly."),
        (b"", "The input string ended unexpectedly."),
    ],
)
def test_a_bad_refusal(log_in, text, message):
    with answering(wire.authentication(CONTINUE, text)) as peer:
        output = log_in(peer=peer)
    assert message in output
    assert "hook:" not in output


def test_a_syntax_error_is_described_in_our_own_words(program, conninfo):
    with answering(wire.authentication(CONTINUE, b"{} x")) as peer:
        run = program(*CLIENT).on_ours("blocking", "token", "alice", conninfo=conninfo(peer))
    assert (
        "failed to parse server's error response: invalid JSON: end of file expected" in run.stdout
    )


def test_what_the_client_sends(log_in, issuer):
    heard = []
    with answering(challenge(issuer), wire.error("no", "FATAL"), heard=heard) as peer:
        assert "retrying connection with new bearer token" in log_in(peer=peer)
    messages = b"n,,\1auth=\1\1", b"n,,\1auth=Bearer key-of-alice\1\1"
    expected = [(b"OAUTHBEARER\0" + wire.int32(len(text)) + text, b"\1") for text in messages]
    assert sorted(heard) == sorted(expected * 2)


def test_a_server_that_says_too_much(log_in, issuer):
    with answering(wire.authentication(FINAL, b"more")) as peer:
        assert "server sent unexpected additional OAuth data" in log_in(peer=peer)
    with answering(challenge(issuer), challenge(issuer)) as peer:
        assert "server sent additional OAuth data after error" in log_in(peer=peer)
    with answering(wire.authentication(SASL, b"OAUTHBEARER\0\0")) as peer:
        assert "duplicate SASL authentication request" in log_in(peer=peer)


def test_discovery_alone_does_not_satisfy_require_auth(log_in):
    with answering(wire.greeting()) as peer:
        assert "did not complete authentication" in log_in(peer=peer, require_auth="oauth")
