"""Our own settings as keywords for one connection, and the library's identity."""

import tomllib

import pytest

from support.directory import SUFFIX, slapd
from support.options import save, shown
from support.project import ROOT, output_of

LIMIT = "oxipq_max_result_bytes"
VARIABLE = {"OXIPQ_MAX_RESULT_BYTES": "5kB"}


@pytest.fixture
def settings(program):
    return program("connection/settings")


@pytest.fixture
def limits(settings, server):
    """The limit that each addition to the server's connection string gives, or its error."""

    def limits(*additions, **options):
        conninfos = [f"{server.conninfo()} {addition}" for addition in additions]
        return settings.on_ours("limits", *conninfos, **options).stdout.splitlines()

    return limits


def test_the_keyword_wins_over_the_variable(limits):
    given = ["", f"{LIMIT}=1kB", f"{LIMIT}=off", f"{LIMIT}=''", ""]
    assert limits(*given, env=VARIABLE) == ["5120", "1024", "none", "none", "5120"]
    assert limits(f"{LIMIT}=1kB", env={"OXIPQ_MAX_RESULT_BYTES": "much"}) == ["1024"]


def test_in_a_uri(settings, server):
    uri = f"postgresql://postgres@127.0.0.1:{server.port}/postgres?{LIMIT}=1.5%20kB"
    assert settings.on_ours("limits", uri, env=VARIABLE).stdout == "1536\n"


def test_in_arrays_an_expanded_dbname_and_a_ping(settings, server):
    run = settings.on_ours("arrays", f"{server.conninfo()} {LIMIT}=1kB", env=VARIABLE)
    assert run.stdout.split() == ["1024", "7", "1024", "1024"]


def test_in_a_service_file(limits, home):
    save(home / ".pg_service.conf", f"[s]\n{LIMIT}=2kB\n[loose]\n{LIMIT.upper()} = 3 kB\n")
    given = ["service=s", "service=loose", f"service=s {LIMIT}=1kB"]
    assert limits(*given, env=VARIABLE) == ["2048", "3072", "1024"]


def test_in_an_ldap_entry(limits, home, tmp_path_factory):
    with slapd(tmp_path_factory.mktemp("ldap"), {"s": [f"{LIMIT}=2kB"]}) as port:
        url = f"ldap://127.0.0.1:{port}/{SUFFIX}?description?one?(cn=s)"
        save(home / ".pg_service.conf", f"[s]\n{url}\n")
        assert limits("service=s", env=VARIABLE) == ["2048"]


@pytest.mark.parametrize(("addition", "limit"), [("", "5120"), (f"{LIMIT}=1kB", "1024")])
def test_a_reset_and_a_cancel_keep_them(settings, server, addition, limit):
    run = settings.on_ours("reset_and_cancel", f"{server.conninfo()} {addition}", env=VARIABLE)
    assert run.stdout.split() == [limit, limit]


def test_only_those_given_are_listed(settings, server, home):
    save(home / ".pg_service.conf", "[s]\noxipq_caches=off\n")
    env = {"PGSERVICE": "s", "OXIPQ_DIRECT_SEND": 0}
    settings.on_ours("listing", f"{server.conninfo()} {LIMIT}=1kB", env=env)


def test_sizes_mean_what_they_do_to_the_server(limits, server):
    sizes = ["4096", "4096B", "64kB", " 64 kB ", "+1MB", "1.5MB", ".5MB", "1e3kB", "0.0009765625GB"]
    expected = [str(server.sql(f"SELECT pg_size_bytes('{size}')")).strip() for size in sizes]
    assert limits(*(f"{LIMIT}='{size}'" for size in sizes)) == expected


def test_a_bad_size_is_answered_with_the_units(limits):
    sizes = ["1mb", "1KB", "1M", "1MiB", "1s", "MB", "1,5MB", "1.5", "-1kB", "nan", "1e9TB", "0"]
    advice = f'"off" or a number of bytes from 1 to {2**64 - 1}; '
    advice += 'valid units are "B", "kB", "MB", "GB", "TB"'
    expected = [f'invalid {LIMIT} value: "{size}" (use {advice})' for size in sizes]
    assert limits(*(f"{LIMIT}={size}" for size in sizes)) == expected


def test_a_bad_time_is_answered_with_the_units(limits):
    good, bad = ["30000", "'1.5 min'", "0", "off"], ["30S", "30sec", "5m", "1us", "25d"]
    advice = '"off" or a time from 1ms to 24d; valid units are "us", "ms", "s", "min", "h", "d"'
    errors = [f'invalid oxipq_reply_timeout value: "{time}" (use {advice})' for time in bad]
    assert limits(*(f"oxipq_reply_timeout={t}" for t in good + bad)) == ["none"] * 4 + errors


def test_a_file_to_write_has_no_keyword(limits, settings, home):
    save(home / ".pg_service.conf", "[s]\noxipq_log=log\n")
    error = '"oxipq_log" cannot be a connection option: set the environment variable OXIPQ_LOG'
    found = limits("oxipq_log=log", "service=s")
    found += settings.on_ours("limits", "postgresql://?oxipq_log=log").stdout.splitlines()
    assert found == [f"{error} instead"] * 3
    assert not (home / "log").exists()


@pytest.mark.parametrize("name", ["send_buffer", "direct_send", "async_connect", "caches"])
def test_every_variable_is_a_keyword(limits, name):
    env = {f"OXIPQ_{name.upper()}": "much"}
    good, bad = limits(f"oxipq_{name}=1", f"oxipq_{name}=lots", env=env)
    assert good == "none"
    assert bad.startswith(f'invalid oxipq_{name} value: "lots" (use ')


def test_psql_keeps_them_across_connect(tool, server):
    script = "\\connect template1\nSELECT current_database();\nSELECT repeat('x', 2000);\n"
    run = tool("psql").on_ours("-XAtq", f"{server.conninfo()} {LIMIT}=1kB", stdin=script)
    assert run.stdout == "template1\n"
    assert "larger than the 1024 bytes" in run.stderr


def test_the_version_is_the_crates_everywhere(settings, server, prefix):
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    ours = shown(settings.on_ours("identity", conninfo=server.conninfo()))
    assert ours == {"library": version, "header": version}
    assert output_of(prefix / "bin/oxipq-run", "--version") == f"oxipq {version}\n"


def test_stock_has_no_such_version(settings, server):
    assert "library: NULL" in settings.on_stock("identity", conninfo=server.conninfo()).stdout
