"""The settings file, as a connect reads it. The result limit shows which line was used."""

import os
import shutil
import subprocess

import pytest

from support import wire
from support.events import parse_events
from support.options import save, with_byte_order_mark
from support.privileges import make_privileged
from support.project import missing, require_command
from support.scripted import ScriptedServer
from support.settings_file import as_default
from support.tls import PASSWORD

LIMIT = "max_result_bytes"
ENV = {"OXIPQ_CONFIG": "oxipq.conf"}


@pytest.fixture
def file(home):
    return home / "oxipq.conf"


@pytest.fixture
def limits(program, server, file):
    """The limit that each addition to the server's connection string gives, or its error."""

    def limits(contents, *additions, env=ENV, **options):
        if contents is not None:
            save(file, contents)
        given = [f"{server.conninfo()} {addition}" for addition in additions or [""]]
        run = program("connection/settings").on_ours("limits", *given, env=env, **options)
        return run.stdout.splitlines()

    return limits


def test_a_keyword_wins_over_a_variable_and_that_over_the_file(limits):
    variable = f"OXIPQ_{LIMIT.upper()}"
    given = [f"{LIMIT} = 1", "", f"oxipq_{LIMIT}=3", f"oxipq_{LIMIT}=''"]
    assert limits(*given) == ["1", "3", "none"]
    assert limits(*given, env={**ENV, variable: 2}) == ["2", "3", "none"]
    assert limits(*given, env={**ENV, variable: ""}) == ["1", "3", "none"]


def test_later_matching_sections_win(limits, server):
    server.sql("DROP USER IF EXISTS sectioned", "CREATE USER sectioned")
    sections = ["program=set*s", "application_name=a, ex*", "dbname=template1", "user=sectioned"]
    sections += ["host=LOCAL*", "program=other"]
    text = "".join(f"[{each}]\n{LIMIT} = {n}\n" for n, each in enumerate(sections, 2))
    cases = {
        "": "2",
        "application_name=export": "3",
        "fallback_application_name=a": "3",
        "application_name=Export": "2",
        "application_name=a dbname=template1": "4",
        "dbname=template1 user=sectioned": "5",
        "host=localhost hostaddr=127.0.0.1 user=sectioned": "6",
        "host=a,localhost hostaddr=127.0.0.1,127.0.0.1": "6",
    }
    assert limits(f"{LIMIT} = 1\n{text}", *cases) == list(cases.values())
    assert limits(f"{LIMIT} = 1\n[user=*]\n{LIMIT} =\n") == ["none"]


def test_as_people_save_it(limits):
    text = f"# é\n[user=postgres]\n{LIMIT} = 1kB\n"
    saved = [with_byte_order_mark(text, each) for each in ["utf-8", "utf-16-le", "utf-16-be"]]
    saved += [text.replace("\n", "\r"), text.encode("latin-1"), text.strip()]
    saved += [f"; c\n\t[ USER = 'postgres' ] # c\n  OXIPQ_{LIMIT.upper()}=\"1 kB\"\t# it's\n"]
    saved += [f"[user=a,\xa0postgres]\xa0\n{LIMIT}\xa0=\xa01kB"]
    saved += [f"pool = off\nstatement_cache = OFF\n[user='a', \"postgres\"]\n{LIMIT} = 1kB"]
    assert [limits(contents) for contents in saved] == [["1024"]] * len(saved)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("reply_timeout = 30sec", 'invalid reply_timeout value: "30sec" (use "off" or a time from'),
        ("reply_timout = 1s", 'unknown setting "reply_timout" (did you mean "reply_timeout"?)'),
        ("password = hunter2", 'unknown setting "password" (use one of send_buffer, direct_send'),
        ("hunter2==", 'syntax error (use "name = value"'),
        ("[pg_dump]", "invalid heading (use one condition"),
        ("[host=a user=b]", "invalid heading (use one condition"),
        ("[program=pg_dump pg_restore]", "invalid heading (separate the patterns with commas)"),
        ("[program=pg_dump|pg_restore]", "invalid heading (separate the patterns with commas)"),
        ("[host=a;b]", "invalid heading (separate the patterns with commas)"),
        ("[host=db:5432]", "invalid heading (use the host's name or address alone"),
        ("[host=10.0.0.0/8]", "invalid heading (use the host's name or address alone"),
        ("pool: 4", 'missing "=" after "pool"'),
        ("[program=/usr/bin/pg_dump]", "invalid heading (use the program's name"),
        ("password_file = token", 'invalid password_file value: "token" (use a path that begins'),
        ("disable = on", "disable cannot depend on a connection"),
        ("pool\0", "zero byte"),
    ],
)
def test_a_new_process_names_the_line_and_what_is_valid(limits, line, advice):
    [error] = limits(f"\n[user=nobody]\n{line}\n")
    assert error.startswith(f'settings file "oxipq.conf", line 3: {advice}')
    assert "hunter2" not in error


def test_a_file_that_is_refused(limits, file):
    def refusal():
        return limits(None)[0].removeprefix('settings file "oxipq.conf" ')

    assert refusal() == "could not be read: No such file or directory"
    os.mkfifo(file)
    assert refusal() == "is not a plain file"
    file.unlink()
    assert limits(f"{LIMIT}=1\n".ljust(65536, "#")) == ["1"]
    assert limits("#" * 65537)[0].endswith("is larger than 64kB")
    for mode in 0o664, 0o646:
        save(file, "").chmod(mode)
        assert refusal().startswith("can be written by its group or by everybody")


def test_another_users_file_is_refused(limits, file):
    if os.geteuid() != 0:
        missing("root, to give a file away")
    os.chown(save(file, ""), 12345, -1)
    assert "belongs to user ID 12345" in limits(None)[0]


@pytest.mark.no_valgrind
def test_a_running_process_follows_changes_and_keeps_the_last_good(logins, server, file, home):
    log, env = home / "log", {"OXIPQ_CONFIG": None}
    with logins.one_by_one(env=env, under=as_default(file)) as connect:

        def is_logged():
            before = len(parse_events(log.read_text(), "connect"))
            assert connect(server.conninfo()).error == ""
            return len(parse_events(log.read_text(), "connect")) > before

        log.touch()
        assert not is_logged()
        save(file, "a bad first file")
        assert not is_logged()
        save(file, f"log = {log}")
        assert is_logged()
        save(file, "log = off\npool = many")
        assert [is_logged(), is_logged()] == [True, True]
        save(file, "log = off").chmod(0o666)
        assert is_logged()
        save(file, f"log = {log}\ndisable = on")
        assert not is_logged()
        save(file, f"log = {log}")
        assert is_logged()
        save(file, "log = off\npool = many")
        assert is_logged()
        file.unlink()
        assert not is_logged()
    errors = [event["error"] for event in parse_events(log.read_text(), "settings_error")]
    expected = ['line 2: invalid pool value: "many"', "can be written", "line 2: invalid pool"]
    assert all(part in error for part, error in zip(expected, errors, strict=True))
    assert all('"/etc/oxipq.conf"' in error for error in errors)


def test_threads_and_children_keep_the_last_good(program, server, file):
    save(file, f"{LIMIT} = 1")
    run = program("connection/settings_file").on_ours("churn", conninfo=server.conninfo(), env=ENV)
    assert parse_events(run.stderr)[0]["effect"] == "the last good version is in use"


@pytest.mark.no_valgrind
def test_a_missing_default_file_costs_one_system_call(logins, server, file, home):
    def calls(config):
        under = [*as_default(file), require_command("strace"), "-o", "trace"]
        logins.on_ours(server.conninfo(), env={"OXIPQ_CONFIG": config}, under=under)
        lines = (home / "trace").read_text().splitlines()
        start = next(n for n, line in enumerate(lines) if line.startswith("read(0,"))
        return lines[start : next(n for n, line in enumerate(lines) if "connect(" in line)]

    looking, not_looking = calls(None), calls("off")
    assert len(looking) == len(not_looking) + 1
    assert sum("/etc/oxipq.conf" in line for line in looking) == 1


def test_a_privileged_program_reads_only_the_default_file(
    program, libraries, server, shared_directory
):
    if os.geteuid() != 0:
        missing("root, for a set-user-ID program in a mount namespace")
    built = program("connection/settings", flags=[f"-Wl,-rpath,{libraries.ours.libdir}"])
    copy = shutil.copy(built.executable, shared_directory / "privileged-settings")
    default, chosen = shared_directory / "default.conf", shared_directory / "chosen.conf"
    save(default, f"{LIMIT} = 1").chmod(0o644)
    save(chosen, f"{LIMIT} = 2").chmod(0o644)

    def limit(config):
        command = [*as_default(default), copy, "limits", server.conninfo()]
        return subprocess.check_output(command, env={"OXIPQ_CONFIG": config}, text=True).strip()

    assert [limit(chosen), limit("off"), limit("")] == ["2", "none", "1"]
    make_privileged(copy)
    assert [limit(chosen), limit("off")] == ["1", "1"]


@pytest.mark.parametrize("how", ["blocking", "polling"])
def test_a_password_goes_to_its_host_alone(logins, file, home, how):
    heard = []

    def script(client):
        client.read_startup()
        client.send(wire.authentication(3))
        heard.append(client.read_until("p")[:-1].decode())
        client.send(wire.error("later", "FATAL", C="57P03"))

    text = '[host=*.rds.example]\npassword_command = echo "$PGHOST #" # why\n'
    text += f"[host=b.rds.example]\npassword_file = {save(home / 'token', 'from-file')}\n"
    save(file, text)
    hosts = ["own.example", "a.rds.example", "rds.example", "b.rds.example", "a.rds.example.net"]
    with ScriptedServer(script) as peer:
        addresses = ",".join(["127.0.0.1"] * len(hosts))
        conninfo = peer.conninfo(host=",".join(hosts), hostaddr=addresses, password="own")
        logins.on_ours(conninfo, how=how, env=ENV)
        logins.on_ours(conninfo, how=how, env={**ENV, "OXIPQ_PASSWORD_COMMAND": "echo variable"})
    assert heard == ["own", "a.rds.example #", "own", "from-file", "own", *["variable"] * 5]


def test_a_hosts_pattern_matches_no_socket(limits, server, home):
    (home / "a.example").symlink_to(server.socket_directory)
    text = f"[host=/*]\n{LIMIT} = 1\n[host=*.example]\n{LIMIT} = 2\n"
    assert limits(text, f"host={home}/a.example") == ["1"]


def test_a_pattern_for_addresses_matches_no_name(limits):
    names = ["127.0.0.1", "127.0.0.other.example", "127.0.0.1.example", "::1"]
    given = [f"host={name} hostaddr=127.0.0.1" for name in names]
    assert limits(f"[host=127.0.0.*, ::1]\n{LIMIT} = 1\n", *given) == ["1", "none", "none", "1"]


def test_a_loaded_library_keeps_its_password_when_disabled(logins, tls_server, file):
    save(file, f"disable = on\npassword_command = echo {PASSWORD}\n")
    assert logins.on_ours(tls_server.conninfo(user="by_scram"), env=ENV)[0].error == ""


def test_a_bad_file_does_not_keep_a_loaded_library_from_being_disabled(
    logins, tls_server, file, home
):
    bad = "pool = many\npassword_command = echo wrong\n"
    conninfo, log = tls_server.conninfo(user="by_scram"), home / "log"
    for contents, env in [(f"disable = on\n{bad}", ENV), (bad, {**ENV, "OXIPQ_DISABLE": 1})]:
        save(file, contents)
        assert logins.on_ours(f"{conninfo} password={PASSWORD}", env=env)[0].error == ""
    with logins.one_by_one(env=ENV) as connect:
        save(file, f"log = {log}\npassword_command = echo {PASSWORD}\n")
        assert connect(conninfo).error == ""
        save(file, f"disable = on\n{bad}")
        assert connect(conninfo).error == ""
    assert len(parse_events(log.read_text(), "connect")) == 1


@pytest.mark.parametrize(
    ("contents", "env", "keyword"),
    [
        ("", {"OXIPQ_LOG": "1"}, ""),
        ("", {"OXIPQ_LOG_SLOW": "5m"}, ""),
        ("", {"OXIPQ_LOG_STATS": "60"}, ""),
        ("", {}, "oxipq_log_slow=soon"),
        ("log = relative", {}, ""),
        ("log_slow = 5m", {}, ""),
        ("log_slw = 1s", {}, ""),
        ("log_file = /var/log/oxipq.log", {}, ""),
        ("OXIPQ_LOG_LEVEL=debug", {}, ""),
        ("log_slow 1s", {}, ""),
        ("", {}, "oxipq_log_slow= password=hunter2"),
    ],
)
def test_a_mistake_in_a_log_setting_gives_one_line(program, server, file, contents, env, keyword):
    save(file, f"{contents}\n{LIMIT} = 1\n")
    given = [f"{server.conninfo()} {keyword}"] * 3
    run = program("connection/settings").on_ours("limits", *given, env={**ENV, **env})
    assert run.stdout.split() == ["1"] * 3
    [event] = parse_events(run.stderr)
    assert event["event"] == "settings_error"
    assert "log" in event["error"].lower()
    assert "hunter2" not in run.stderr


@pytest.mark.parametrize("env", [{"OXIPQ_LOG": "stdout"}, ENV])
def test_the_log_on_standard_output(tool, server, file, env):
    save(file, "log = STDOUT")
    run = tool("psql").on_ours("-Xq", server.conninfo(), env=env)
    assert (len(parse_events(run.stdout, "connect")), run.stderr) == (1, "")
