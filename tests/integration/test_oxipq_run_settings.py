"""`oxipq-run --settings`, and standing aside."""

import re

import pytest

from support.launcher import OURS, PRINT_VERSION, build_with_rpath, facts, script
from support.options import save
from support.project import ROOT
from support.settings_file import listed, mistakes
from support.tree import observe

EXAMPLE = """\
reply_timeout = 30s
log = /var/log/oxipq.log

[program=pg_dump]
reply_timeout = off

[application_name=export]
max_result_bytes = off

[host=*.rds.example]
password_command = /usr/local/bin/token
"""


@pytest.fixture(scope="module")
def client(other):
    return build_with_rpath(other.with_name("client"), PRINT_VERSION, other)


@pytest.fixture
def run(tree, environment, home):
    def run(contents, *arguments, launcher=tree.launcher, **env):
        save(home / "conf", contents)
        return observe(launcher, *arguments, env=environment | {"OXIPQ_CONFIG": "conf"} | env)

    return run


def test_each_setting_and_its_origin(run):
    done = run(EXAMPLE, "--settings", OXIPQ_SEND_BUFFER="8192")
    found = listed(done.stdout)
    assert (done.status, done.stderr) == (0, "")
    assert {name: facts for name, facts in found.items() if facts[1] != "default"} == {
        "send_buffer": ("8kB", "OXIPQ_SEND_BUFFER"),
        "reply_timeout": ("30s", "conf:1"),
        "log": ("/var/log/oxipq.log", "conf:2"),
        "[program=pg_dump] reply_timeout": ("off", "conf:5"),
        "[application_name=export] max_result_bytes": ("off", "conf:8"),
        "[host=*.rds.example] password_command": ("/usr/local/bin/token", "conf:11"),
    }
    declared = re.findall(r'c"OXIPQ_(\w+)"', (ROOT / "src/conninfo/settings.rs").read_text())
    assert [name.upper() for name in found if name[0] != "["] == declared


def test_the_report_is_itself_a_settings_file(run):
    defaults = run("", "--settings").stdout
    again = run(defaults, "--settings")
    assert again.status == 0
    assert [value for value, _ in listed(again.stdout).values()] == [
        value for value, _ in listed(defaults).values()
    ]


def test_a_programs_sections(run, home):
    direct = script(home / "direct", "#!/bin/sh\n")
    through_env = script(home / "through_env", "#!/usr/bin/env sh\n")
    text = "[program=pg_dump]\npool=1\n[program=direct]\npool=2\n[program=sh]\npool=3\n"
    for program, pool in [("/absent/pg_dump", 1), (direct, 2), (through_env, 3), ("other", 0)]:
        found = listed(run(text, "--settings", program).stdout)
        assert found["pool"][0] == str(pool)
        assert not any("[" in name for name in found)


@pytest.mark.parametrize(
    ("contents", "env", "expected"),
    [
        ("", {"OXIPQ_POOL": "many"}, 'invalid OXIPQ_POOL value: "many" (use a whole number'),
        ("", {"OXIPQ_LOG": "1"}, "invalid OXIPQ_LOG value"),
        ("", {"OXIPQ_REPLY_TIMOUT": "1s"}, "TIMOUT (did you mean OXIPQ_REPLY_TIMEOUT?)"),
        ("", {"oxipq_pool": "1"}, "unknown variable oxipq_pool (did you mean OXIPQ_POOL?)"),
        ("", {"OXIPQ_TURBO": "1"}, "unknown variable OXIPQ_TURBO"),
        ("", {"OXIPQ_REPLY_TIMEOUT": "30"}, "is 30 milliseconds (write 30s or 30ms)"),
        ("", {"OXIPQ_PASSWORD_FILE": "a", "OXIPQ_PASSWORD_COMMAND": "b"}, "cannot both be set"),
        ("", {"OXIPQ_CONFIG": "absent"}, 'settings file "absent" could not be read'),
        ("[user=a]\npool_idle = 2", {}, "conf:2: pool_idle is 2 milliseconds"),
        ("[user=a]\nlog_slow = 5m", {}, 'settings file "conf", line 2: invalid log_slow value'),
    ],
)
def test_a_mistake(run, contents, env, expected):
    done = run(contents, "--settings", **env)
    [mistake] = mistakes(done.stdout)
    assert expected in mistake
    assert done.status == 1


def test_times_that_may_be_meant(run):
    text = "reply_timeout = 30000\nreply_timeout = 30ms\nreply_timeout = 0\nlog_slow = 10\n"
    assert run(f"{text}busy_poll = 1", "--settings", OXIPQ_OPENSSL_CONF="x").status == 0


@pytest.mark.parametrize(
    ("contents", "variable", "is_disabled"),
    [
        ("disable = on", "", True),
        ("a mistake\ndisable = on", "", True),
        ("[program=cl*]\ndisable = on", "", True),
        ("", "Yes", True),
        ("disable = on", "0", False),
        ("[program=other]\ndisable = on", "", False),
        ("[other]\ndisable = on", "", False),
    ],
)
def test_standing_aside(run, client, contents, variable, is_disabled):
    done = run(contents, client, OXIPQ_DISABLE=variable)
    assert (done.stdout, done.stderr) == ("1\n" if is_disabled else OURS, "")


def test_a_disabled_launcher_leaves_no_trace(run, client):
    assert not re.search("LD_LIB|LD_AUDIT|OXIPQ_RUN", run("disable = on", "env").stdout)
    done = run("disable = on", "--check", client)
    assert done.status == 1
    assert "disabled" in facts(done.stdout)["with oxipq"][0]


def test_a_bad_switch_is_refused(run, client):
    done = run("", client, OXIPQ_DISABLE="maybe")
    assert (done.status, done.stdout) == (125, "")
    assert 'invalid OXIPQ_DISABLE value: "maybe"' in done.stderr


@pytest.mark.parametrize("size", [0, 4096], ids=["empty", "cut short"])
def test_a_library_that_does_not_load(run, tree, client, home, size):
    broken = tree.copy_to(home / "prefix")
    broken.library.write_bytes(tree.library.read_bytes()[:size])
    done = run("", client, launcher=broken.launcher, OXIPQ_DISABLE="1")
    assert (done.stdout, done.stderr) == ("1\n", "")
    done = run("disable = on", client, launcher=broken.launcher)
    assert (done.status, done.stdout) == (0, "1\n")
    assert done.stderr.startswith(f"oxipq-run: {client} keeps its own libpq: ")
    assert run("", "--check", client, launcher=broken.launcher).status == 1
    assert run("", "--settings", launcher=broken.launcher).status == 125
