"""OXIPQ_LOG as a guest in the process: whatever becomes of the log, the program goes on."""

import collections
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from support.events import parse_events
from support.privileges import make_privileged
from support.project import missing, require_command
from support.scripted import ScriptedServer
from support.tls import WITH_OPENSSL

pytestmark = pytest.mark.no_valgrind("it redirects standard error, and limits file sizes")


@pytest.fixture
def run(program, server):
    def run(destination, *arguments, **options):
        env = {"OXIPQ_LOG": destination, "TZ": "Asia/Tokyo"}
        return program("faults/log").on_ours(
            *arguments, conninfo=server.conninfo(), env=env, timeout=20, **options
        )

    return run


def test_a_new_file_is_private_and_an_old_one_is_added_to(run, home):
    pid = int(run("log", "once").stdout.split()[0])
    assert (home / "log").stat().st_mode & 0o777 == 0o600
    (home / "log").chmod(0o640)
    run(" log\r\n", "once")
    assert (home / "log").stat().st_mode & 0o777 == 0o640
    first, _ = parse_events((home / "log").read_bytes())
    assert (first["event"], first["pid"], first["backend_pid"]) == ("connect", pid, None)
    assert abs(datetime.fromisoformat(first["time"]) - datetime.now(UTC)) < timedelta(minutes=1)


def test_root_follows_no_link_of_another_user(run, home):
    if os.geteuid() != 0:
        missing("root, to give a link away")
    (home / "log").symlink_to("target")
    os.lchown(home / "log", 12345, -1)
    [warning] = parse_events(run("log", "once").stderr)
    assert (warning["error"], (home / "target").exists()) == ("Permission denied", False)
    os.lchown(home / "log", 0, -1)
    run("log", "once")
    assert parse_events((home / "target").read_bytes())


def test_a_clock_past_the_year_9999(run, home):
    run("log", "after_the_year_9999")
    [line] = parse_events((home / "log").read_bytes())
    assert line["time"] == "9999-12-31T23:59:59.000000Z"


def test_a_word_for_on_or_off_names_no_file(logins, server, home):
    for value in "0", "off", "", "1":
        [outcome] = logins.on_ours(server.conninfo(), env={"OXIPQ_LOG": value})
        assert outcome.ok
    [outcome] = logins.on_ours(server.conninfo(oxipq_log="log"))
    assert not outcome.ok
    assert list(home.iterdir()) == []


def test_any_bytes_in_a_name(run):
    name = bytes(range(1, 64)) + b'\\"\x7f\xff\xc3' + "é😀".encode()
    [line] = parse_events(run("stderr", "once", name).stderr)
    assert line["user"] == name.decode(errors="replace")


@pytest.mark.parametrize("destination", ["log", "stderr", "/dev/stdout"])
def test_lines_do_not_interleave(run, home, destination):
    done = run(destination, "crowd")
    log = (home / "log").read_bytes() if destination == "log" else done.stdout + done.stderr
    lines = parse_events(log, "connect")
    counts = collections.Counter(line["pid"] for line in lines)
    assert len(counts) == 4
    assert {line["user"] for line in lines} == {"u" * 300}
    # A pipe's reader may stall on a loaded machine.
    assert destination != "log" or set(counts.values()) == {400}


@pytest.mark.parametrize(
    ("destination", "error"),
    [
        ("/dev/full", "No space left on device"),
        ("absent/log", "No such file or directory"),
        (".", "Is a directory"),
        ("unopened", "No such device or address"),
        ("unread", "Resource temporarily unavailable"),
    ],
)
def test_a_log_that_cannot_be_written_gets_one_warning(run, home, destination, error):
    for name in "unopened", "unread":
        os.mkfifo(home / name)
    with os.fdopen(os.open(home / "unread", os.O_RDONLY | os.O_NONBLOCK)):
        [warning] = parse_events(run(destination, "work").stderr)
    assert warning["event"] == "log_error"
    assert (warning["path"], warning["error"]) == (destination, error)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_reader_that_has_gone(run, kind):
    run("stderr", "closed_reader", kind)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_reader_that_stalls_is_told_what_it_missed(run, kind):
    *written, after = parse_events(run("stderr", "stalled_reader", kind).stdout)
    assert after["user"] == "after"
    # Beside the 500 failures, the query's connection has a few events.
    assert after["dropped"] > 0
    assert 500 < len(written) + after["dropped"] < 505


@pytest.mark.parametrize("scenario", ["pending_signal_is_kept", "closed_stderr"])
def test_what_belongs_to_the_application(run, scenario):
    run("stderr", scenario)


def test_a_file_that_reaches_its_limit_within_a_line(run, home):
    # The limit must leave room for the loader's own log.
    start = 1 << 26
    with (home / "log").open("w+b") as file:
        file.truncate(start)
        run("log", "file_size_limit", start + 1000)
        file.seek(start)
        log = file.read()
    [after] = parse_events(log[1001:])
    assert log[1000:1001] == b"\n"
    assert log[:1000].count(b"\n") + after["dropped"] == 20


def test_rotation(run, home):
    run("log", "rotation")
    users = [parse_events((home / name).read_bytes())[0]["user"] for name in ("log.1", "log")]
    assert users == ["before", "after"]


def test_the_file_is_closed_on_exec(run):
    traced = run("log", "once", under=[require_command("strace"), "-e", "trace=openat"])
    [call] = (line for line in traced.stderr.splitlines() if '"log"' in line)
    assert "O_CLOEXEC" in call


def test_a_privileged_program_ignores_the_variable(program, libraries, shared_directory):
    built = program("faults/log", flags=[f"-Wl,-rpath,{libraries.ours.libdir}"])
    copy = shared_directory / "privileged"
    shutil.copy(built.executable, copy)

    def run():
        env = {"OXIPQ_LOG": "stderr"}
        done = subprocess.run([copy, "once"], env=env, capture_output=True, text=True, check=True)
        return done.stdout.split()[1] == "1", len(parse_events(done.stderr))

    assert run() == (False, 1)
    make_privileged(copy)
    assert run() == (True, 0)


def test_each_allocation_may_fail(program, server, home):
    with ScriptedServer(lambda client: None) as rude:
        name = f"4.{rude.port}-4.{server.port}.test"
        conninfo = server.conninfo(host=f"absent.test,{name}", sslmode="disable")
        sources = "support/intercept/heap", "support/intercept/resolver"
        env = {"OXIPQ_LOG": "log", "OXIPQ_FAILOVER": 1, "OXIPQ_ASYNC_CONNECT": 1}
        program("connection/async_connect_allocations", *sources).on_ours(
            conninfo=f"{conninfo} gssencmode=disable", env=env
        )
    assert parse_events((home / "log").read_bytes(), "connect")[-1]["outcome"] == "ok"


@pytest.mark.usefixtures("release_build")
def test_the_smallest_thread_can_log(program, server, home):
    connecting = program("memory/stack/connecting", "memory/stack/measure", flags=WITH_OPENSSL)
    conninfo = server.conninfo(gssencmode="disable")
    connecting.on_ours("on_the_smallest_thread", conninfo=conninfo, env={"OXIPQ_LOG": "log"})
    assert parse_events((home / "log").read_bytes(), "connect")
