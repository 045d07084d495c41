"""The `slow`, `lost`, `close` and `fork` events of OXIPQ_LOG."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from support import wire
from support.proxy import Faults, Proxy
from support.scripted import ScriptedServer


class Log:
    def __init__(self, text, stdout):
        assert "secret" not in text
        self.lines = [json.loads(line) for line in text.splitlines()]
        self.printed = [int(word) for word in stdout.split() if word.isdigit()]

    def events(self, name):
        return [line for line in self.lines if line["event"] == name]

    def table(self, name, *fields):
        return [tuple(map(line.get, fields)) for line in self.events(name)]


@pytest.fixture
def logged(program, server, home):
    executable, numbers = program("queries/logged", "faults/frozen"), count()

    def logged(*arguments, conninfo=None, slow="0", **env):
        path = home / f"{next(numbers)}.log"
        env |= {"OXIPQ_LOG": path, "OXIPQ_LOG_SLOW": slow}
        run = executable.on_ours(*arguments, conninfo=conninfo or server.conninfo(), env=env)
        return Log(path.read_text(), run.stdout)

    return logged


@pytest.mark.parametrize("channel", ["plain", "tls", "byte by byte"])
def test_every_kind_of_command(logged, server, tls_server, channel):
    with Proxy(server.port, to_client=Faults(chunk=1)) as proxy:
        conninfo = {
            "plain": server.conninfo(),
            "tls": tls_server.conninfo(sslmode="require"),
            "byte by byte": proxy.conninfo(),
        }
        log = logged("every_kind", conninfo=conninfo[channel])
    find = "SELECT line FROM sink WHERE line = $1"
    assert log.table("slow", "kind", "outcome", "sqlstate", "rows", "statement", "query") == [
        ("simple", "ok", None, 0, None, "CREATE TEMP TABLE sink (line text)"),
        ("simple", "ok", None, 3, None, "INSERT INTO sink VALUES (?), (?); SHOW port"),
        ("simple", "error", "22P02", 0, None, "SELECT ?::int"),
        ("execute", "ok", None, 1, None, "SELECT $1"),
        ("prepare", "ok", None, 0, "find", find),
        ("execute", "ok", None, 2, "find", find),
        ("describe", "ok", None, 0, "find", find),
        ("close", "ok", None, 0, "find", find),
        ("execute", "error", "26000", 0, "find", None),
        ("simple", "ok", None, 2, None, "COPY sink FROM STDIN"),
        ("execute", "ok", None, 2, None, "COPY sink FROM STDIN"),
        ("simple", "ok", None, 6, None, "COPY sink TO STDOUT"),
        ("execute", "ok", None, 6, None, "TABLE sink"),
        ("execute", "ok", None, 6, None, "TABLE sink"),
        ("function", "ok", None, 0, None, None),
    ]
    commands, [close] = log.events("slow"), log.events("close")
    assert {line["backend_pid"] for line in [*commands, close]} == set(log.printed)
    # A Query; then CommandComplete and ReadyForQuery.
    assert commands[0]["bytes_sent"] == 5 + len(commands[0]["query"]) + 1
    assert commands[0]["bytes_received"] == 5 + len("CREATE TABLE") + 1 + 6
    # Each COPY IN takes two round trips, and Terminate belongs to no command.
    assert (close["commands"], close["round_trips"]) == (15, 17)
    assert close["bytes_sent"] == sum(line["bytes_sent"] for line in commands) + 5
    assert close["bytes_received"] == sum(line["bytes_received"] for line in commands)
    assert not log.events("lost") + log.events("fork")


def test_a_pipeline(logged):
    log = logged("pipeline")
    assert log.table("slow", "outcome", "ahead", "query") == [
        ("ok", 0, "SELECT ? AS first"),
        ("error", 1, "SELECT failing"),
        ("skipped", 2, "SELECT ? AS skipped"),
        ("error", 3, "SELECT failing_again"),
        ("skipped", 0, "SELECT ? AS sent_in_vain"),
    ]
    assert log.table("close", "commands", "round_trips") == [(5, 2)]


def test_the_texts_of_prepared_statements(logged):
    lines = logged("statement_texts").table("slow", "kind", "statement", "query", "truncated")
    assert [line[1:] for line in lines if line[0] == "execute"] == [
        ("kept", "SELECT ? AS original", None),
        ("kept", None, None),
        ("long0", None, None),
        ("long99", "SELECT ? AS long, ?", True),
    ]


def test_a_text_is_masked_however_the_server_read_it(logged):
    lines = logged("dialects").table("slow", "statement", "query")
    assert [line for line in lines if line[1].startswith("SELECT")] == [
        ("standard", "SELECT ?..."),
        ("standard", "SELECT ?..."),
        (None, "SELECT ?..."),
        (None, "SELECT ?..."),
        ("\ufffd\\?", "SELECT"),
    ]
    log = logged("one_query", r"SET standard_conforming_strings=off; SELECT 'a\' secret \' b'")
    assert log.table("slow", "query") == [("SET standard_conforming_strings=off; SELECT ?...",)]


def test_a_quote_that_nobody_escaped(logged):
    log = logged("one_query", "ALTER ROLE nobody PASSWORD 'it'-a secret'")
    assert log.table("slow", "query") == [("ALTER ROLE nobody PASSWORD ?...",)]


@pytest.mark.no_valgrind("its own slowness would count")
def test_where_the_time_went(logged, server):
    channels = [server.conninfo(), server.conninfo(host=server.socket_directory)]
    with ThreadPoolExecutor() as pool:
        logs = list(pool.map(lambda to: logged("time_split", conninfo=to, slow="280ms"), channels))
    causes = ["wait", "transfer", "wait", *["application"] * 4]
    for log in logs:
        lines = [line for line in log.events("slow") if "fast" not in line["query"]]
        for line, cause in zip(lines, causes, strict=True):
            parts = line["wait_ms"] + line["transfer_ms"] + line["application_ms"]
            assert parts == pytest.approx(line["total_ms"], abs=0.01)
            assert line[f"{cause}_ms"] > 150, line


@pytest.mark.no_valgrind("its own slowness would count")
def test_the_threshold(logged):
    def slow_lines(seconds, threshold):
        return len(
            logged("one_query", f"SELECT pg_sleep({seconds})", slow=threshold).events("slow")
        )

    with ThreadPoolExecutor() as pool:
        lines = pool.map(slow_lines, [0, 1, 1, 1], [None, None, "1min", "off"])
    assert list(lines) == [0, 1, 0, 0]


def test_a_reset_closes_one_connection_and_opens_another(logged):
    log = logged("reset")
    assert log.table("slow", "outcome") == [("unanswered",), ("ok",), ("ok",)]
    assert log.table("close", "commands") == [(1,), (2,)]
    assert len(set(log.table("close", "backend_pid"))) == 2
    assert not log.events("lost")


def loss_in(log):
    """A lost connection has one `lost` line, and ends like any other."""
    [lost], [close] = log.events("lost"), log.events("close")
    assert log.lines[-1] == close
    assert lost["unanswered"] == 1
    return lost


def test_lost_because_the_server_hung_up(logged):
    query = "SELECT pg_terminate_backend(pg_backend_pid())"
    lost = loss_in(logged("one_query", query))
    assert lost["cause"].startswith("server closed the connection unexpectedly")
    assert (lost["sqlstate"], lost["query"]) == ("57P01", query)


def test_lost_to_the_reply_timeout(logged):
    log = logged("frozen")
    lost, [slow] = loss_in(log), log.events("slow")
    assert "silent for 100ms, the limit set by OXIPQ_REPLY_TIMEOUT" in lost["cause"]
    assert lost["query"] == slow["query"] == "SELECT ? AS stuck"
    assert slow["outcome"] == "unanswered"
    assert slow["wait_ms"] >= 100


def test_lost_to_a_damaged_reply(logged):
    def script(client):
        client.let_in()
        client.read_until("Q")
        client.send(wire.message("E", b"SERROR\0C22P02\0Msecret\0\0"), b"Z\x7f\0\0\0")
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        lost = loss_in(logged("one_query", "SELECT", conninfo=peer.conninfo()))
    assert lost["cause"].startswith("lost synchronization with server")


@pytest.mark.no_valgrind("the children end without freeing")
def test_a_child_that_uses_its_parents_connection(logged):
    log = logged("forks", slow="off")
    _, user, closer, parent = log.printed
    assert log.table("fork", "pid", "parent_pid") == [(user, parent), (closer, parent)]


@pytest.mark.no_valgrind("the limit would leave it no time")
def test_a_pipelined_begin(logged):
    log = logged("transactions", OXIPQ_REPLY_TIMEOUT="5s")
    transaction = [("BEGIN", "ok", 0), ("SELECT pg_sleep(?)", "ok", 1), ("COMMIT", "ok", 0)]
    assert log.table("slow", "query", "outcome", "rows") == 3 * transaction
    # BEGIN's own reply is not the start of the next command's.
    assert all(line["wait_ms"] > 90 for line in log.events("slow")[1::3])
    assert log.table("close", "commands") == [(9,)]


def test_a_result_over_the_limit(logged):
    log = logged("one_query", "SELECT repeat('x', 9000)", OXIPQ_MAX_RESULT_BYTES="1kB")
    assert log.table("slow", "outcome", "sqlstate", "rows") == [("error", "54000", 0)]


def test_a_failed_commit_counts_with_its_command(logged):
    assert logged("failed_commit").table("slow", "kind", "outcome", "sqlstate")[1:] == [
        ("execute", "error", "23505"),
        ("execute", "error", "23505"),
        ("sync", "ok", None),
    ]


def test_a_dialect_that_changes_within_a_batch(logged):
    lines = logged("dialects_in_a_batch").table("slow", "query", "outcome")
    assert [line for line in lines if line[0].startswith("SELECT")] == [
        ("SELECT ?, ?...", "ok"),
        ("SELECT ?, ?...", "ok"),
        ('SELECT ? AS "名", ?', "ok"),
    ]


def test_sql_as_a_statements_name(logged):
    names = [name for (name,) in logged("sql_as_a_name").table("slow", "statement")]
    assert names == ["SELECT ?, ?"] * 2 + ["stmt_7"] * 2 + ["7"] * 2


def test_a_command_that_is_closed_halfway(logged):
    assert logged("closed_halfway").table("slow", "outcome") == [("unanswered",)]


def test_lost_in_a_pipeline(logged):
    log = logged("lost_in_a_pipeline")
    query = "SELECT pg_terminate_backend(pg_backend_pid())"
    assert log.table("lost", "unanswered", "sqlstate", "query") == [(2, "57P01", query)]
