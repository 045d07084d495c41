"""OXIPQ_PASSWORD_FILE and OXIPQ_PASSWORD_COMMAND, against a real server."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import wire
from support.compiler import scenarios
from support.events import parse_events
from support.gvisor import under_gvisor
from support.options import save, shown, with_byte_order_mark
from support.privileges import make_privileged
from support.scripted import ScriptedServer
from support.tls import PASSWORD
from support.waiting import wait_until

FILE, COMMAND = "OXIPQ_PASSWORD_FILE", "OXIPQ_PASSWORD_COMMAND"
COUNT = "echo >>runs"
HELD = f"{COUNT}; until [ -e released ]; do sleep 0.01; done; echo {PASSWORD}"
SOURCES = {"file": {FILE: "token"}, "command": {COMMAND: f"{COUNT}; cat token; cat token >&2"}}
REFUSED = "password authentication failed"
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


@pytest.fixture
def client(program):
    return program("authentication/password_source")


@pytest.fixture
def conninfo(tls_server):
    return tls_server.conninfo(user="by_scram", sslmode="disable")


@pytest.fixture
def rotate(tls_server, home):
    """Gives `by_scram` a new password, on the server and in the file."""

    def rotate(password):
        tls_server.sql(f"ALTER USER by_scram PASSWORD '{password}'")
        save(home / "token", f"{password}\n")

    yield rotate
    rotate(PASSWORD)


def runs(home):
    return len((home / "runs").read_text()) if (home / "runs").exists() else 0


@each_source
@pytest.mark.parametrize(("how", "is_async"), [("blocking", 0), ("polling", 0), ("polling", 1)])
def test_it_wins_over_other_passwords(logins, tls_server, home, source, how, is_async):
    save(home / "token", f"{PASSWORD}\n").chmod(0o644)
    save(home / ".pgpass", "*:*:*:*:stale\n")
    given = [tls_server.conninfo(user=user) for user in ["by_scram", "by_md5", "by_password"]]
    given += [f"{given[0]} password=stale"]
    outcomes = logins.on_ours(*given, how=how, env={**source, "OXIPQ_ASYNC_CONNECT": is_async})
    assert [(each.error, each.used_password) for each in outcomes] == [("", 1)] * 4
    assert [each.password for each in outcomes] == ["", "", "", "stale"]


@each_source
@pytest.mark.parametrize("how", ["blocking", "polling"])
def test_a_rotation_needs_no_restart(logins, conninfo, rotate, home, source, how):
    with logins.one_by_one(how=how, env=source) as connect:
        for password in ["first", "second"]:
            rotate(password)
            assert [connect(conninfo).error for _ in range(2)] == ["", ""]
    assert runs(home) == 2 * (COMMAND in source)


def test_a_kept_backend_is_only_for_the_same_source(logins, conninfo, home):
    env = {"OXIPQ_CONFIG": "conf", "OXIPQ_POOL": 1, "OXIPQ_POOL_IDLE": "1min"}
    with logins.one_by_one(query="SELECT pg_backend_pid()", env=env) as connect:
        save(home / "conf", f"password_command = echo {PASSWORD}")
        assert connect(conninfo).answer == connect(conninfo).answer
        save(home / "conf", "password_command = echo wrong")
        assert REFUSED in connect(conninfo).error


@each_source
def test_a_reset_gets_the_new_password(client, conninfo, rotate, source):
    rotate("first")
    client.on_ours("reset", conninfo=conninfo, env=source)


def test_a_file_is_read_again_after_a_refusal(logins, home):
    heard = []

    def script(client):
        client.read_startup()
        client.send(wire.authentication(3))
        heard.append(client.read_until("p"))
        save(home / "token", f"token{len(heard)}")
        client.send(wire.error("no", "FATAL", C="28P01"))

    save(home / "token", "token0")
    with ScriptedServer(script) as peer:
        [outcome] = logins.on_ours(peer.conninfo(), env=SOURCES["file"])
    assert heard == [b"token0\0", b"token1\0"]
    assert outcome.error.endswith(f"password retrieved from {FILE}\n")


@pytest.mark.parametrize(("how", "is_async"), [("blocking", 0), ("polling", 0), ("polling", 1)])
def test_a_proxy_that_refuses_by_hanging_up(logins, home, how, is_async):
    heard, valid = [], []

    def script(client):
        client.read_startup()
        client.send(wire.authentication(3))
        heard.append(client.read_until("p")[:-1].decode())
        if heard[-1] == valid[-1]:
            client.send(wire.greeting())
            client.wait_for_hangup()

    env = SOURCES["command"] | {"OXIPQ_ASYNC_CONNECT": is_async, "OXIPQ_LOG": "log"}
    with ScriptedServer(script) as peer, logins.one_by_one(how=how, env=env) as connect:
        for token in "first", "second":
            valid.append(token)
            save(home / "token", token)
            assert connect(peer.conninfo()).error == ""
        valid.append("third")
        error = connect(peer.conninfo()).error
    assert "server closed the connection" in error
    assert error.endswith(f"password retrieved from {COMMAND}\n")
    assert (heard, runs(home)) == (["first", "first", "second", "second"], 3)
    outcomes = [line["outcome"] for line in parse_events((home / "log").read_text(), "connect")]
    assert outcomes == ["ok", "retried", "ok", "failed"]


@pytest.mark.parametrize(("prints", "tries"), [("echo wrong", 1), ("wc -l <runs", 2)])
def test_a_command_is_asked_again_once(logins, conninfo, home, prints, tries):
    [outcome] = logins.on_ours(conninfo, env={COMMAND: f"{COUNT}; {prints}"})
    assert (runs(home), outcome.error.count(REFUSED), outcome.needs_password) == (2, tries, 0)
    assert outcome.error.endswith(f"password retrieved from {COMMAND}\n")


def test_only_a_server_that_may_have_the_password_runs_the_command(
    logins, tls_server, conninfo, closed_port, home
):
    given = [
        tls_server.conninfo(),
        f"{conninfo} port={closed_port}",
        f"{conninfo} require_auth=md5",
    ]
    assert [each.ok for each in logins.on_ours(*given, env=SOURCES["command"])] == [1, 0, 0]
    assert runs(home) == 0


def test_the_output_is_kept_for_five_minutes(client, conninfo, home):
    save(home / "token", PASSWORD)
    run = client.on_ours("lifetime", conninfo=conninfo, env=SOURCES["command"])
    assert run.stdout.split() == ["1", "1", "1", "2"]


def test_the_output_is_kept_for_one_destination(logins, conninfo, home):
    save(home / "token", PASSWORD)
    changes = ["", "host=loopback.test", "user=by_md5", "dbname=template1", "oxipq_caches=0"]
    given = [f"{conninfo} {change}" for change in changes] * 2
    assert all(each.ok for each in logins.on_ours(*given, env=SOURCES["command"]))
    assert runs(home) == len(changes) + 1


def test_what_the_command_inherits(logins, tls_server, conninfo, home):
    names = ["PGHOST", "PGPORT", "PGUSER", "PGDATABASE", COMMAND, "OTHER"]
    command = f"printenv {' '.join(names)} >seen; exec sh report"
    save(home / "report", f"cat /proc/self/status >status; ls /proc/self/fd >fds; echo {PASSWORD}")
    dbname = "$(touch hacked);`touch hacked`"
    under = ["sh", "-c", 'trap "" INT PIPE; exec "$@" 7</dev/null', "sh"]
    env = {COMMAND: command, "OTHER": "kept"}
    [outcome] = logins.on_ours(f"{conninfo} dbname='{dbname}'", env=env, under=under)
    assert f'database "{dbname}" does not exist' in outcome.error
    expected = ["127.0.0.1", str(tls_server.port), "by_scram", dbname, "off", "kept"]
    assert (home / "seen").read_text().splitlines() == expected
    assert not (home / "hacked").exists()
    assert "7" not in (home / "fds").read_text().split()
    status = dict(line.split(":") for line in (home / "status").read_text().splitlines())
    # glibc leaves its own two real-time signals ignored.
    assert [int(status[mask], 16) % 2**31 for mask in ["SigBlk", "SigIgn"]] == [0, 0]


@pytest.mark.no_valgrind
@pytest.mark.parametrize(
    "scenario", [name for name in scenarios("authentication/password_source") if "held_" in name]
)
def test_the_host_is_not_disturbed(client, conninfo, scenario):
    client.on_ours(scenario, conninfo=conninfo, env={COMMAND: HELD})


@pytest.mark.parametrize("is_async", [0, 1])
def test_a_daemon_finishes_its_parents_connect(client, conninfo, is_async):
    env = {COMMAND: HELD, "OXIPQ_ASYNC_CONNECT": is_async}
    run = client.on_ours("daemon_finishes_the_connect", conninfo=conninfo, env=env)
    assert (run.stdout, run.stderr) == ("connected\n", "")


def test_a_host_with_no_standard_streams(client, conninfo):
    client.on_ours("closed_streams", conninfo=conninfo, env={COMMAND: f"echo {PASSWORD}"})


@pytest.mark.no_valgrind
def test_under_gvisor(logins, conninfo, home):
    env = {COMMAND: f"echo {PASSWORD}"}
    [outcome] = logins.on_ours(conninfo, env=env, under=under_gvisor(home))
    assert (outcome.error, outcome.used_password) == ("", 1)


def test_a_command_may_leave_a_daemon(logins, conninfo, home):
    daemon = f"({HELD} >survived) &"
    with logins.one_by_one(env={COMMAND: f"echo {PASSWORD}; {daemon}"}) as connect:
        assert connect(conninfo).ok
        (home / "released").touch()
        wait_until((home / "survived").exists, "the daemon")


def test_the_commands_time_limit(client, conninfo, home):
    command = "sleep 100 & echo $! >pid; wait"
    run = client.on_ours("time_limit", conninfo=conninfo, env={COMMAND: command})
    assert run.stdout.endswith(f"{COMMAND} did not finish in 15s\n")
    assert not Path("/proc", (home / "pid").read_text().strip()).exists()


def test_a_run_outlives_connect_timeout(logins, conninfo, home):
    with logins.one_by_one(env={COMMAND: HELD}) as connect:
        assert connect(f"{conninfo} connect_timeout=1").error.endswith("timeout expired\n")
        (home / "released").touch()
        assert connect(conninfo).ok
    assert runs(home) == 1


def test_a_file_as_people_save_it(logins, conninfo, home):
    encodings = ["utf-8", "utf-16-le", "utf-16-be"]
    saved = [with_byte_order_mark(f"{PASSWORD}\n", encoding) for encoding in encodings]
    saved += [f"{PASSWORD}{end}" for end in ["", "\r", "\r\n", "\n\n \n"]]
    with logins.one_by_one(env=SOURCES["file"]) as connect:
        for contents in saved:
            save(home / "token", contents)
            assert connect(conninfo).error == ""
        save(home / "token", f"{PASSWORD} \n")
        assert "ends with a blank" in connect(conninfo).error


def test_a_bad_file(logins, conninfo, home):
    with logins.one_by_one(env=SOURCES["file"]) as connect:

        def error():
            return connect(f"{conninfo} password={PASSWORD}").error.partition(f'{FILE} "token" ')[2]

        assert error() == "could not be read: No such file or directory\n"
        os.mkfifo(home / "token")
        assert error() == "is not a plain file\n"
        (home / "token").unlink()
        for contents, expected in [
            ("\n", "gave no password"),
            ("a\nb\n", "gave more than one line"),
            ("a\0b", "gave a zero byte"),
            ("a" * 65536, "gave 64kB or more"),
        ]:
            save(home / "token", contents)
            assert error() == f"{expected}\n"


def test_a_failing_command_is_not_remembered(logins, conninfo, home):
    with logins.one_by_one(env={COMMAND: ". ./script"}) as connect:
        for script, expected in [
            (f"echo {PASSWORD}; exit 3", "exited with status 3"),
            ("kill -9 $$", "exited with status 137"),
            ("./absent", "exited with status 127 (command not found)"),
            ("./script", "exited with status 126 (not executable)"),
            ("true", "gave no password"),
            ("echo a; echo b", "gave more than one line"),
        ]:
            save(home / "script", script)
            assert connect(conninfo).error.endswith(f"failed: {COMMAND} {expected}\n")
        save(home / "script", f"echo {PASSWORD}")
        assert connect(conninfo).ok


@each_source
@pytest.mark.parametrize("user", ["by_scram", "by_password"])
def test_the_secret_shows_nowhere(client, conninfo, rotate, home, source, user):
    """It is right for one of the users. The allocator overwrites the start of a free block."""
    end = "greengage-quince-medlar"
    rotate("x" * 40 + end)
    env = {**source, "OXIPQ_LOG": "stderr", "OXIPQ_CACHES": 0}
    run = client.on_ours("secrecy", end[::-1], conninfo=f"{conninfo} user={user}", env=env)
    assert (REFUSED in shown(run)["error"]) == (user == "by_password")
    assert parse_events(run.stderr, "connect")
    assert end not in run.stdout + run.stderr
    assert shown(run)["in memory"] == "no"


def test_the_search_finds_a_secret_that_is_kept(client, conninfo, rotate):
    rotate("greengage")
    run = client.on_ours("secrecy", "egagneerg", conninfo=conninfo, env=SOURCES["command"])
    assert shown(run)["in memory"] == "yes"


def test_neither_has_a_keyword_and_both_cannot_be_set(logins, conninfo):
    given = [f"{conninfo} {name.lower()}=x" for name in [FILE, COMMAND]]
    *keywords, both = logins.on_ours(*given, conninfo, env={FILE: "a", COMMAND: "b"})
    assert all("cannot be a connection option" in each.error for each in keywords)
    assert both.error == f"{FILE} and {COMMAND} cannot both be set\n"


@pytest.fixture(scope="module")
def public_sources(shared_directory):
    token = save(shared_directory / "public-token", PASSWORD)
    token.chmod(0o644)
    return [{FILE: str(token)}, {COMMAND: f"cat {token}"}]


def test_a_privileged_program_ignores_both(
    program, libraries, conninfo, shared_directory, public_sources
):
    flags = [f"-Wl,-rpath,{libraries.ours.libdir}"]
    copy = shared_directory / "privileged-login"
    shutil.copy(program("authentication/password_source", flags=flags).executable, copy)

    def outcomes():
        for source in public_sources:
            env = {**source, "TEST_CONNINFO": conninfo, "OXIPQ_CONFIG": "off"}
            output = subprocess.check_output([copy, "privileged"], env=env, text=True)
            yield output[0], output.splitlines()[0][2:].rpartition(": ")[2]

    assert list(outcomes()) == [("0", "")] * 2
    make_privileged(copy)
    assert list(outcomes()) == [("1", "no password supplied")] * 2


@pytest.mark.parametrize("index", range(3), ids=[*SOURCES, "section"])
def test_a_server_ignores_both(
    new_cluster, libraries, conninfo, public_sources, shared_directory, index
):
    text = f"[user=by_scram]\npassword_command = echo {PASSWORD}\n"
    file = save(shared_directory / "server.conf", text)
    file.chmod(0o644)
    source = [*public_sources, {"OXIPQ_CONFIG": str(file)}][index]
    env = {"LD_PRELOAD": str(libraries.ours.file), **source}
    with new_cluster(env=env) as server:
        server.sql("CREATE EXTENSION dblink")
        with pytest.raises(RuntimeError, match="no password supplied"):
            server.sql(f"SELECT dblink_connect($${conninfo}$$)")
        # Only oxipq takes this keyword.
        given = f"{conninfo} password={PASSWORD} oxipq_caches=0"
        assert server.sql(f"SELECT dblink_connect($${given}$$)") == "OK"
