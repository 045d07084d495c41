"""Service files that look their options up in a directory."""

import random
import socket

import pytest

from support.directory import SUFFIX, slapd
from support.options import SETTLED, save, shown


def random_definition(rng):
    keywords = ["host", "user", "dbname", "options"] * 4 + ["colour", "requiressl", "=", ""]
    equals = ["="] * 12 + [" = ", "\t=", "=\n", "\n=", " "]
    pieces = ["a", "é", "b", "'c d'", "'\\''", "''", "\\", "'", "=", " ", "\v"]
    return "".join(
        rng.choice(keywords)
        + rng.choice(equals)
        + "".join(rng.choices(pieces, k=rng.randrange(3)))
        + rng.choice([" ", "\n", "\r\n", "\t"])
        for _ in range(rng.randint(1, 3))
    )


RANDOM = {f"random{seed}": [random_definition(random.Random(seed))] for seed in range(300)}


@pytest.fixture(scope="module")
def url(tmp_path_factory, server):
    entries = {
        "shop": ["host=db", "port = 7 user='ann \\'a\\' lee'", "port=8", "dbname="],
        "empty": [],
        "large": [f"options={'x' * 500_000}", "user=last"],
        "live": [server.conninfo(application_name="directory")],
    }
    with slapd(tmp_path_factory.mktemp("slapd"), entries | RANDOM) as port:

        def url(name="shop", *, port=port, base=SUFFIX, scope="one"):
            return f"ldap://127.0.0.1:{port}/{base}?description?{scope}?(cn={name})"

        yield url


@pytest.fixture
def define(home):
    def define(*lines):
        save(home / ".pg_service.conf", "\n".join(["[s]", *lines]))

    return define


@pytest.fixture
def look_up(program, define):
    def look_up(*lines):
        define(*lines)
        return shown(program("connection/options").compare("string", "service=s"))

    return look_up


@pytest.mark.parametrize(
    ("base", "scope"), [(SUFFIX, "one"), (SUFFIX, "SUB"), (f"cn=shop,{SUFFIX}", "base")]
)
def test_an_entry_gives_options(look_up, url, base, scope):
    got = look_up(url(base=base, scope=scope))
    assert got["error"] == SETTLED
    assert (got["host"], got["port"], got["user"]) == ("db", "7", "ann 'a' lee")


def test_earlier_lines_win_and_later_ones_are_not_read(look_up, url):
    got = look_up("host=before", url(), "options=after", "nonsense")
    assert (got["host"], got["port"], got["PQoptions"]) == ("before", "7", "")


def test_a_large_entry(look_up, url):
    got = look_up(url("large"))
    assert (len(got["options"]), got["user"]) == (500_000, "last")


def test_a_server_that_is_down_is_passed_over(look_up, url, closed_port):
    assert look_up(url(port=closed_port), url())["host"] == "db"
    assert look_up(url(port=closed_port), "host=fallback")["host"] == "fallback"


def test_a_server_that_says_nothing_is_passed_over(look_up, url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert look_up(url(port=silent.getsockname()[1]), url())["host"] == "db"


@pytest.mark.parametrize(
    ("where", "error"),
    [
        ({"name": "absent"}, "no entry found"),
        ({"name": "random*"}, "more than one entry"),
        ({"name": "empty"}, "attribute has no values"),
        ({"name": "("}, "failed: Bad search filter"),
        ({"base": "o=other"}, "failed: No such object"),
        ({"base": f"{SUFFIX}?"}, "must have exactly one attribute"),
        ({"base": f"{SUFFIX}?cn,sn"}, "must have exactly one attribute"),
        ({"base": ""}, "missing distinguished name"),
        ({"scope": ""}, "must have search scope"),
        ({"scope": "tree"}, "must have search scope"),
        ({"scope": "one?"}, "no filter"),
        *[({"port": port}, "invalid port number") for port in ["", "x", "1 ", "-1", "65536"]],
    ],
    ids=str,
)
def test_errors(look_up, url, where, error):
    assert error in look_up(url(**where), "host=fallback")["error"]


def test_other_schemes_are_refused(look_up, url):
    assert "scheme must be ldap://" in look_up(url().replace("ldap", "ldaps"))["error"]


def test_random_entries_get_stocks_answer(program, home, url):
    sections = [
        f"[{name}]\n{url(name, base=f'cn={name},{SUFFIX}', scope='base')}" for name in RANDOM
    ]
    save(home / ".pg_service.conf", "\n".join(sections))
    output = (
        program("connection/options")
        .compare("string", *(f"service={name}" for name in RANDOM))
        .stdout
    )
    for error in SETTLED, "missing", "unterminated", "invalid connection option":
        assert f'error: "{error}' in output


def test_an_entry_leads_to_a_server(program, define, url):
    define(url("live"))
    assert (
        shown(program("connection/options").compare("log_in", "service=s"))["application"]
        == "directory"
    )


def test_libldap_is_loaded_only_for_a_lookup(program, define, url):
    def loads_libldap(line):
        define(line)
        return shown(
            program("connection/conninfo").on_ours("ldap_is_loaded", env={"PGSERVICE": "s"})
        )

    assert loads_libldap("host=db") == {"loaded": "no"}
    assert loads_libldap(url()) == {"loaded": "yes"}


def test_a_library_that_does_not_load_is_named(program, libraries, home, define, url):
    for name in "libldap.so.2", "libldap-2.5.so.0", "libldap_r-2.4.so.2":
        save(home / name, "")
    define(url(), "host=fallback")
    env = {"LD_LIBRARY_PATH": f"{libraries.ours.libdir}:{home}"}
    error = shown(program("connection/options").on_ours("string", "service=s", env=env))["error"]
    assert error.startswith(r"could not load library \"libldap.so.2\": ")
