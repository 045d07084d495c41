"""The built-in device flow. Stock is built without it, so RFC 8628 is the reference."""

import itertools
import re
import ssl
from dataclasses import replace

import pytest

from support import wire
from support.certificates import Identity
from support.libcurl import RECENT_VERSION, recent_libcurl
from support.oauth import (
    CLIENT,
    CONTINUE,
    DEVICE_CODE,
    DISCOVERY,
    PENDING,
    SCOPE,
    TOKEN,
    Issuer,
    Reply,
    answering,
    oauth_cluster,
    refusal,
)

LOGGED_IN = "logged in as oauth:alice\n"
GRANT = {"device_code": DEVICE_CODE, "grant_type": "urn:ietf:params:oauth:grant-type:device_code"}
ROOT = Identity.root("issuer's root")
COUNT = "[libpq] total number of polls: "
LONGEST_RESPONSE = 256 * 1024


@pytest.fixture(scope="module")
def running_issuer(tmp_path_factory):
    identity = ROOT.issue("issuer", ["127.0.0.1"])
    file = tmp_path_factory.mktemp("issuer") / "identity.pem"
    file.write_bytes(identity.pem + identity.key_file())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    with Issuer(tls) as issuer:
        yield issuer


@pytest.fixture
def issuer(running_issuer):
    running_issuer.reset()
    return running_issuer


@pytest.fixture(scope="module")
def cluster(new_cluster, pg18, shared_directory, running_issuer):
    with oauth_cluster(new_cluster, pg18, shared_directory, running_issuer.url) as cluster:
        yield cluster


@pytest.fixture
def log_in(program, cluster, issuer, home):
    """Under PGOAUTHDEBUG=UNSAFE, which lets the issuer ask for no wait between requests."""
    (home / "root.pem").write_bytes(ROOT.pem)

    def log_in(scenario="blocking", hook="none", env=None, peer=cluster, **options):
        usual = {"user": "alice", "oauth_issuer": issuer.url, "oauth_client_id": "my app"}
        conninfo = peer.conninfo(**usual | {"sslmode": "disable"} | options)
        env = {"PGOAUTHDEBUG": "UNSAFE", "PGOAUTHCAFILE": home / "root.pem", **(env or {})}
        return program(*CLIENT).on_ours(scenario, hook, "", conninfo=conninfo, env=env)

    return log_in


def prompts(run):
    return [line for line in run.stderr.splitlines() if not line.startswith(("[libcurl] ", COUNT))]


@pytest.mark.parametrize(
    ("scenario", "env"),
    [("blocking", {}), ("polling", {}), ("polling", {"OXIPQ_ASYNC_CONNECT": 1})],
)
def test_the_whole_flow(log_in, issuer, scenario, env):
    issuer.replies["/token"] = [PENDING, PENDING, TOKEN]
    run = log_in(scenario, env=env)
    assert run.stdout == LOGGED_IN
    assert prompts(run) == [f"Visit {issuer.url}/verify and enter the code: WXYZ-1234"]
    assert "[libcurl] > POST /token HTTP/1.1" in run.stderr
    name = {"client_id": "my app"}
    assert [(visit.path, visit.form, visit.login) for visit in issuer.visits] == [
        (DISCOVERY, {}, None),
        ("/device", {"scope": SCOPE, **name}, None),
        *[("/token", GRANT | name, None)] * 3,
    ]


@pytest.mark.parametrize(("secret", "login"), [("a:b&%", "my+app:a%3Ab%26%25"), ("", "my+app:")])
def test_a_client_with_a_secret_authenticates(log_in, issuer, secret, login):
    assert log_in(oauth_client_secret=secret, oauth_scope="").stdout == LOGGED_IN
    sent = [(visit.form, visit.login) for visit in issuer.visits]
    assert sent == [({}, None), ({}, login), (GRANT, login), (GRANT, login)]


@pytest.mark.parametrize("spelling", ["uri", "url"])
def test_the_hook_shows_the_prompt(log_in, issuer, spelling):
    page = f"{issuer.url}/page"
    fields = {"verification_uri": None, "expires_in": 59.9}
    fields |= {f"verification_{spelling}": page, f"verification_{spelling}_complete": f"{page}?c"}
    issuer.replies["/device"] = [Reply(issuer.authorization(**fields))]
    run = log_in(hook="prompt")
    assert run.stdout.splitlines() == [
        "prompt: status 15, user alice",
        f'prompt->verification_uri: "{page}"',
        'prompt->user_code: "WXYZ-1234"',
        f'prompt->verification_uri_complete: "{page}?c"',
        "prompt->expires_in: 59",
        LOGGED_IN.strip(),
    ]
    assert prompts(run) == []


def test_the_prompt_hook_can_end_the_flow(log_in):
    output = log_in(hook="prompt_failure").stdout
    assert "verification_uri_complete: NULL" in output
    assert "device prompt failed" in output


def test_polling_keeps_to_the_interval_and_slows_down(log_in, issuer):
    issuer.replies["/device"] = [Reply(issuer.authorization(interval=0.5))]
    issuer.replies["/token"] = [PENDING, refusal("slow_down"), TOKEN]
    assert log_in("polling").stdout == LOGGED_IN
    times = [visit.time for visit in issuer.visits if visit.path == "/token"]
    first, second = (later - earlier for earlier, later in itertools.pairwise(times))
    assert first >= 1
    assert second >= 6


ORIGIN_RPATH = pytest.mark.no_valgrind("glibc's loader reads past the $ORIGIN in conda's libraries")


@pytest.mark.parametrize(
    ("is_recent", "headers"),
    [
        pytest.param(True, {"Connection": "close"}, marks=ORIGIN_RPATH),
        pytest.param(True, {}, marks=ORIGIN_RPATH),
        (False, {"Connection": "close"}),
    ],
    ids=["recent libcurl, announced", "recent libcurl, unannounced", "system's libcurl"],
)
def test_the_flow_sleeps_when_the_issuer_closes(log_in, issuer, libraries, is_recent, headers):
    issuer.replies["/device"] = [Reply(issuer.authorization(interval=1))]
    issuer.replies["/token"] = [replace(PENDING, headers=headers, hang_up_after=0.2), TOKEN]
    env = {"LD_LIBRARY_PATH": f"{libraries.ours.libdir}:{recent_libcurl()}"} if is_recent else {}
    polls, version, *_ = log_in("count_polls", env=env).stdout.split()
    assert int(polls) < 100
    assert version == f"libcurl/{RECENT_VERSION}" or not is_recent


@pytest.mark.parametrize("interval", ["2147483643", "2147483647", str(2**64 - 1), "1e999"])
def test_slowing_down_cannot_overflow_the_interval(log_in, issuer, interval):
    body = Reply(issuer.authorization(interval="?")).encode().replace(b'"?"', interval.encode())
    issuer.replies |= {"/device": [Reply(body)], "/token": [refusal("slow_down")]}
    run = log_in(connect_timeout=2)
    assert "failed to obtain access token: slow_down interval overflow" in run.stdout
    assert prompts(run) == []


def test_the_prompt_lasts_until_the_flow_ends(log_in, issuer):
    """The interval is also the longest that can still be slowed down."""
    fields = {"interval": 2**31 - 6, "verification_uri_complete": "https://both"}
    issuer.replies["/device"] = [Reply(issuer.authorization(**fields))]
    issuer.replies["/token"] = [refusal("slow_down")]
    run = log_in("prompt_shown_later")
    assert run.stdout == f"{issuer.url}/verify WXYZ-1234 https://both\n"


def test_a_silent_issuer_blocks_nothing(log_in, issuer):
    issuer.replies[DISCOVERY] = [None, None]
    assert log_in("silent_issuer").stdout == "stopped\n"
    assert "timeout expired" in log_in(connect_timeout=1).stdout


def test_a_reset_fetches_a_new_token(log_in, issuer):
    issuer.replies = {path: replies * 2 for path, replies in issuer.replies.items()}
    run = log_in("reset")
    assert run.stdout == LOGGED_IN * 2
    assert len(prompts(run)) == 2


@pytest.mark.parametrize(("keyword", "variable"), [(None, "root.pem"), ("root.pem", "absent")])
def test_the_root_file_needs_no_debugging(log_in, issuer, keyword, variable):
    issuer.replies["/token"] = [TOKEN]
    run = log_in(oauth_ca_file=keyword, env={"PGOAUTHDEBUG": None, "PGOAUTHCAFILE": variable})
    assert run.stdout == LOGGED_IN
    assert run.stderr == f"Visit {issuer.url}/verify and enter the code: WXYZ-1234\n"


@pytest.mark.parametrize("variable", [None, ""])
def test_without_a_root_file_the_systems_roots_apply(log_in, issuer, variable):
    run = log_in(env={"PGOAUTHDEBUG": None, "PGOAUTHCAFILE": variable})
    assert "failed to fetch OpenID discovery document: SSL peer certificate" in run.stdout
    assert issuer.visits == []
    assert run.stderr == ""


@pytest.mark.parametrize(
    ("value", "traces", "counts", "warnings"),
    [
        ("UNSAFE", True, True, 0),
        ("UNSAFE:trace", True, False, 0),
        ("UNSAFE:http,dos-endpoint,plugin-errors", False, False, 0),
        ("trace,call-count,colour", False, True, 2),
    ],
)
def test_each_debugging_option_prints_only_its_own(log_in, issuer, value, traces, counts, warnings):
    issuer.replies["/token"] = [TOKEN]
    run = log_in(env={"PGOAUTHDEBUG": value})
    assert run.stdout == LOGGED_IN
    assert ("[libcurl]" in run.stderr) == traces
    assert (run.stderr.count(COUNT), run.stderr.count("WARNING")) == (counts, warnings)


def test_a_zero_interval_needs_its_own_option(log_in, issuer):
    assert log_in(env={"PGOAUTHDEBUG": "UNSAFE:http,trace"}).stdout == LOGGED_IN
    assert issuer.visits[-1].time - issuer.visits[-2].time >= 1


def test_a_zero_interval_can_be_allowed(log_in, issuer):
    """With a second between requests, the connect would time out."""
    issuer.replies["/token"] = [*[PENDING] * 30, TOKEN]
    run = log_in(connect_timeout=25, env={"PGOAUTHDEBUG": "UNSAFE:dos-endpoint"})
    assert run.stdout == LOGGED_IN


@pytest.mark.parametrize(
    ("hook", "reply"), [("none", TOKEN), ("none", refusal("no")), ("prompt_failure", PENDING)]
)
def test_the_count_of_polls_is_the_callers(log_in, issuer, hook, reply):
    issuer.replies["/token"] = [reply]
    run = log_in("count_waits_for_a_token", hook, env={"PGOAUTHDEBUG": "call-count"})
    (printed,) = re.findall(rf"^{re.escape(COUNT)}(\d+)$", run.stderr, re.MULTILINE)
    assert int(printed) == int(run.stdout.splitlines()[-1]) + 1


def test_an_issuer_under_another_root_is_refused(log_in, issuer, home):
    (home / "root.pem").write_bytes(Identity.root("another").pem)
    assert "SSL peer certificate" in log_in().stdout
    assert issuer.visits == []


@pytest.mark.parametrize(
    ("host", "message"),
    [
        ("loopback.test", "no alternative certificate subject name matches"),
        ("silent.test", "timeout expired"),
    ],
)
def test_an_issuer_with_a_wrong_or_unanswered_name(log_in, issuer, host, message):
    uri = f"https://{host}:{issuer.port}{DISCOVERY}"
    with answering(wire.authentication(CONTINUE, b'{"status": "invalid_token"}')) as peer:
        run = log_in("failing", peer=peer, oauth_issuer=uri, connect_timeout=2)
    assert message in run.stdout
    assert issuer.visits == []


def test_plain_http_needs_unsafe_debugging(log_in, new_cluster, pg18, shared_directory):
    plain = Issuer(host="loopback.test")
    with plain, oauth_cluster(new_cluster, pg18, shared_directory, plain.url) as peer:
        refused = log_in(peer=peer, oauth_issuer=plain.url, env={"PGOAUTHDEBUG": None})
        assert "must use HTTPS" in refused.stdout
        assert plain.connections == 0
        env = {"PGOAUTHDEBUG": "UNSAFE:http,dos-endpoint"}
        assert log_in(peer=peer, oauth_issuer=plain.url, env=env).stdout == LOGGED_IN


@pytest.mark.parametrize("debugging", [None, "plugin-errors"])
def test_a_missing_libcurl_is_named(log_in, libraries, home, debugging):
    for name in "libcurl.so.4", "libcurl-gnutls.so.4":
        (home / name).write_text("not a library")
    search = f"{libraries.ours.libdir}:{home}"
    run = log_in(env={"LD_LIBRARY_PATH": search, "PGOAUTHDEBUG": debugging})
    assert 'no OAuth flows are available (could not load library "libcurl.so.4": ' in run.stdout
    assert run.stderr.startswith("failed dlopen for libcurl: ") == bool(debugging)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"issuer": "{url}/"},
            "the issuer identifier ({url}/) does not match oauth_issuer ({url})",
        ),
        ({"issuer": None}, 'discovery document: field "issuer" is missing'),
        ({"token_endpoint": None}, 'field "token_endpoint" is missing'),
        ({"device_authorization_endpoint": None}, "does not provide a device authorization"),
        ({"device_authorization_endpoint": "file://{home}/root.pem"}, "must use HTTPS"),
        ({"token_endpoint": "file://{home}/root.pem"}, "must use HTTPS"),
    ],
)
def test_an_unfit_discovery_document(log_in, issuer, home, fields, message):
    places = {"url": issuer.url, "home": home}
    fields = {name: value and value.format(**places) for name, value in fields.items()}
    issuer.replies[DISCOVERY] = [Reply(issuer.discovery(**fields))]
    assert message.format(**places) in log_in().stdout
    assert len(issuer.visits) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"device_code": None}, 'field "device_code" is missing'),
        ({"user_code": 7}, 'field "user_code" must be a string'),
        ({"verification_uri": None}, 'field "verification_uri" is missing'),
        ({"expires_in": None}, 'field "expires_in" is missing'),
        ({"interval": "5"}, 'field "interval" must be a number'),
    ],
)
def test_a_malformed_authorization(log_in, issuer, fields, message):
    issuer.replies["/device"] = [Reply(issuer.authorization(**fields))]
    assert f"failed to parse device authorization: {message}" in log_in().stdout


@pytest.mark.parametrize(
    ("path", "reply", "message"),
    [
        (DISCOVERY, Reply({}, 404), "discovery document: unexpected response code 404"),
        (DISCOVERY, Reply({}, 302, headers={"Location": "/device"}), "response code 302"),
        (DISCOVERY, Reply({}, content_type=None), "no content type was provided"),
        (DISCOVERY, Reply({}, content_type="application/jsonx"), 'type: "application/jsonx"'),
        (DISCOVERY, Reply(b"{}\0"), "response contains embedded NULLs"),
        (DISCOVERY, Reply(b'{"a": "\xff"}'), "response is not valid UTF-8"),
        (DISCOVERY, Reply(b"[" * 1000), "JSON is too deeply nested"),
        ("/device", refusal("invalid_scope", "no"), "device authorization: no (invalid_scope)"),
        ("/device", Reply({}, 500), "device authorization: unexpected response code 500"),
        ("/token", refusal("access_denied"), "failed to obtain access token: (access_denied)"),
        ("/token", refusal("expired_token", "too late"), "too late (expired_token)"),
        ("/token", refusal("invalid_client", status=401), "no oauth_client_secret is set"),
        ("/token", Reply({}, 400), 'token error response: field "error" is missing'),
        ("/token", Reply({"token_type": "Bearer"}), 'field "access_token" is missing'),
        ("/token", Reply({"access_token": "a"}), 'field "token_type" is missing'),
        ("/token", Reply(b'{"access_token": "a", "access_token": "b"}'), "is duplicated"),
    ],
)
def test_a_bad_response(log_in, issuer, path, reply, message):
    issuer.replies[path] = [reply]
    run = log_in()
    assert message in run.stdout
    assert issuer.visits[-1].path == path
    assert prompts(run) == []


def test_a_rejected_secret_is_named(log_in, issuer):
    issuer.replies["/device"] = [refusal("invalid_client", status=401)]
    output = log_in(oauth_client_secret="wrong").stdout
    assert "provider rejected the oauth_client_secret (invalid_client)" in output


@pytest.mark.parametrize(("excess", "outcome"), [(0, LOGGED_IN), (1, "response is too large")])
def test_the_size_of_a_response_is_bounded(log_in, issuer, excess, outcome):
    body = TOKEN.encode().rjust(LONGEST_RESPONSE + excess)
    issuer.replies["/token"] = [Reply(body, content_type="Application/JSON ; charset=utf-8")]
    assert outcome in log_in().stdout
