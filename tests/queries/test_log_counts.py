"""What the log counts and derives: `error` and `stats` lines, identities, traces, fingerprints."""

import collections
import re
from pathlib import Path

import pytest

from support.events import events_so_far
from support.project import require_command
from support.waiting import wait_until

pytestmark = pytest.mark.no_valgrind("its programs end with a thread and open connections")

SOURCES = "queries/counted", "support/usage"
STATS = {"OXIPQ_LOG_STATS": "1d"}
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
COMMENT = f"/*route='%2Fsecret',traceparent='00-{TRACE}-{SPAN}-01',tracestate='secret'*/"


@pytest.fixture
def events(home):
    def events(name=None):
        assert "secret" not in (home / "log").read_text()
        return events_so_far(home / "log", name)

    return events


@pytest.fixture
def options(server):
    def options(**env):
        env = {"OXIPQ_LOG": "log", "OXIPQ_LOG_SLOW": "off", **env}
        return {"conninfo": server.conninfo(sslmode="disable"), "env": env}

    return options


@pytest.fixture
def run(program, options):
    def run(*lines, **env):
        stdin = "".join(f"{line}\n" for line in lines)
        return program(*SOURCES).on_ours("script", stdin=stdin, **options(**env))

    return run


def send(process, *lines):
    """Returns when the lines have run."""
    process.stdin.write("".join(f"{line}\n" for line in [*lines, r"\heap"]).encode())
    process.stdin.flush()
    assert process.stdout.readline()


def threads_of(process):
    return len(list(Path(f"/proc/{process.pid}/task").iterdir()))


def table(lines, *fields):
    return [tuple(map(line.get, fields)) for line in lines]


def total(lines, field, by="query"):
    sums = collections.Counter()
    for line in lines:
        sums[line.get(by)] += line[field]
    return sums


def test_each_line_names_its_connection(run, events, server, prefix):
    run(
        r'\connect application_name=sh"op',
        "SET application_name = 'secret'",
        "SELECT pg_terminate_backend(pg_backend_pid())",
        r"\finish",
        OXIPQ_LOG_SLOW=0,
        **STATS,
    )
    names = {"connect", "slow", "error", "lost", "close", "stats"}
    assert {line["event"] for line in events()} == names
    assert set(table(events(), "host", "port", "database", "user", "application_name")) == {
        ("127.0.0.1", server.port, "postgres", "postgres", 'sh"op')
    }
    [connect] = events("connect")
    header = (prefix / "include/libpq-fe.h").read_text()
    assert f'#define OXIPQ_VERSION "{connect["version"]}"' in header


def test_a_misplaced_secret_names_nothing(run, events):
    run(r"\connect application_name= password=secret", "SELECT 1 / 0", r"\finish", **STATS)
    assert table(events(), "user", "application_name") == [("postgres", None)] * 4


def test_each_failed_command_has_an_error_line(run, events):
    run(
        r"\connect",
        "SELECT 'secret'::int",
        "SELECT 1",
        "DO $$BEGIN RAISE 'secret' USING ERRCODE = 'P0042', HINT = 'secret'; END$$",
        r"\prepare SELECT 'secret' 'secret'",
        r"\prepare SELECT 1 / (random() * 0)::int",
        r"\execute",
        "SELECT repeat('secret', 9000)",
        r"\extended SELECT pg_terminate_backend(pg_backend_pid())",
        OXIPQ_MAX_RESULT_BYTES="9kB",
    )
    *errors, last = events("error")
    assert table(errors, "kind", "sqlstate", "statement", "query") == [
        ("simple", "22P02", None, "SELECT ?::int"),
        ("simple", "P0042", None, "DO ?"),
        ("prepare", "42601", "s1", "SELECT ? ?"),
        ("execute", "22012", "s1", "SELECT ? / (random() * ?)::int"),
        ("simple", "54000", None, "SELECT repeat(?, ?)"),
    ]
    assert last["query"] == "SELECT pg_terminate_backend(pg_backend_pid())"
    assert {line["count"] for line in events("error")} == {1}


def test_a_password_without_its_quotes(run, events):
    starts = ["CREATE USER a PASSWORD", "alter role a with encrypted password"]
    passwords = ["secret", "my-secret!", "= secret", "\u2018a secret\u2019", "`secret`"]
    mistakes = [f"{start} {password}" for start in starts for password in passwords]
    run(r"\connect", *mistakes, "CREATE USER a IDENTIFIED BY secret", "SELECT password FROM a")
    assert {line["query"] for line in events("error")} == {
        *(f"{start} ?..." for start in [*starts, "CREATE USER a IDENTIFIED"]),
        "SELECT password FROM a",
    }


def test_a_flood_is_counted_and_hides_no_rare_error(run, events):
    # The limit is the process's, however short its connections are.
    request = [r"\connect", *["SELECT 1 / 0"] * 200, r"\finish"]
    run(*request * 5, r"\connect", "TABLE rare", *(f"TABLE t{number}" for number in range(300)))
    errors = events("error")
    assert total(errors, "count", by="sqlstate") == {"22012": 1000, "42P01": 301}
    assert ("TABLE rare", 1) in table(errors, "query", "count")
    assert table(errors[:100], "count") == [(1,)] * 100
    assert len(errors) < 400


def test_a_flood_is_reported_while_the_program_goes_on(program, libraries, options, events):
    def is_complete():
        send(process, "SELECT 1")
        return total(events("error"), "count")["SELECT ? / ?"] == 150

    with program(*SOURCES).start(libraries.ours, "script", **options()) as process:
        send(process, r"\connect", *["SELECT 1 / 0"] * 150)
        assert threads_of(process) == 1
        wait_until(is_complete, "the count")
        send(process, "TABLE later")
        assert table(events("error")[-2:], "count", "kind") == [(50, None), (1, "simple")]


def test_a_traceparent_gives_its_ids(run, events):
    long = ", ".join(["'secret'"] * 2000)
    run(
        r"\connect",
        f"SELECT 1 / 0 {COMMENT}",
        f"{COMMENT} SELECT 1",
        f"SELECT 'a' IN ({long}) {COMMENT};",
        rf"\prepare SELECT 'a' IN ({long}) {COMMENT}",
        r"\execute",
        f"SELECT pg_terminate_backend(pg_backend_pid()) {COMMENT}",
        OXIPQ_LOG_SLOW=0,
        **STATS,
    )
    lines = events("slow") + events("error") + events("lost")
    assert table(lines, "trace_id", "span_id") == [(TRACE, SPAN)] * 9
    assert lines[0]["query"] == "SELECT ? / ? /*?*/"
    assert set(table(events("stats"), "trace_id")) == {(None,)}


def test_nothing_else_passes_for_a_traceparent(run, events):
    values = [
        f"00-{TRACE.upper()}-{SPAN}-01",
        f"00-{'0' * 32}-{SPAN}-01",
        f"00-{TRACE}-{'0' * 16}-01",
        f"00-{TRACE}a-{SPAN}-01",
        f"00-{TRACE}-{SPAN}",
        f"00-{TRACE}-{SPAN}-01-secret",
        f"ff-{TRACE}-{SPAN}-01",
        f"00-secret{TRACE[6:]}-{SPAN}-01",
    ]
    queries = [
        *(f"SELECT 1 /*traceparent='{value}'*/" for value in values),
        f"SELECT 1 /*not_a_traceparent='00-{TRACE}-{SPAN}-01'*/",
        f"SELECT $${COMMENT}$$",
        rf"SELECT '\' {COMMENT} \''",
    ]
    run(r"\connect", *queries, OXIPQ_LOG_SLOW=0)
    assert table(events("slow"), "trace_id", "span_id") == [(None, None)] * len(queries)


def test_a_fingerprint_ignores_the_length_of_lists(run, events):
    def query(length, order="1"):
        items = ", ".join(map(str, range(length)))
        rows = ", ".join(f"({number}, 'secret')" for number in range(length))
        return f"SELECT 1 FROM (VALUES {rows}) t (a, b) WHERE a IN ({items}) ORDER BY {order}"

    lengths = 1, 2, 3000
    run(r"\connect", *map(query, lengths), query(3000, "b"), OXIPQ_LOG_SLOW=0)
    run(r"\connect", rf"\prepare {query(2000)}", r"\execute", rf"\extended {query(7)}", **STATS)
    *same, other = (line["fingerprint"] for line in events("slow"))
    [stats] = events("stats")
    assert same == [stats["fingerprint"]] * 3
    assert (stats["calls"], stats["rows"]) == (2, 2007)
    assert other not in same
    assert re.fullmatch("[0-9a-f]{16}", other)


def test_the_figures_are_those_of_the_commands(run, events):
    sleeps = [f"SELECT 1 / {number}, pg_sleep({number / 2000})" for number in range(6)]
    run(r"\connect", *sleeps * 20, "SELECT 1 / 1, pg_sleep(0.06)", OXIPQ_LOG_SLOW=0, **STATS)
    [stats] = events("stats")
    times = sorted(line["total_ms"] for line in events("slow"))
    assert table([stats], "calls", "errors", "rows", "query") == [
        (121, 20, 101, "SELECT ? / ?, pg_sleep(?)")
    ]
    assert stats["total_ms"] == pytest.approx(sum(times), abs=0.2)
    assert stats["max_ms"] == times[-1] >= 60
    assert stats["p50_ms"] == pytest.approx(times[60], rel=1 / 16)
    assert stats["p99_ms"] == pytest.approx(times[119], rel=1 / 16)
    bounds = 1, 5, 10, 50, 100, 500, 1000, 5000, 10_000
    for bound, count in zip(bounds, stats["buckets"], strict=True):
        assert sum(time < bound for time in times) <= count <= sum(time <= bound for time in times)


def test_the_longest_run_is_that_of_one_connection(run, events):
    a, b = "SELECT 1 AS a", "SELECT 1 AS b"
    like_pdo = [r"\prepare SELECT 1 AS pdo", r"\execute", "DEALLOCATE s1"]
    turns = [a, r"\switch", b, r"\switch"]
    run(r"\connect", r"\switch", r"\connect", *turns * 5, b, a, a, *like_pdo * 4, **STATS)
    assert sorted(table(events("stats"), "query", "calls", "longest_run")) == [
        ("DEALLOCATE s1", 4, 1),
        ("SELECT ? AS a", 7, 5),
        ("SELECT ? AS b", 6, 5),
        ("SELECT ? AS pdo", 4, 4),
    ]


def test_a_loop_of_several_queries_is_a_run(run, events):
    def loop(names, rounds):
        return [f"SELECT 1 AS {name}" for name in names * rounds]

    # The shape `c` comes back often, but in no loop.
    run(r"\connect", *loop("ab", 9), *loop("cdcecfcg", 3), *loop("wxxy", 6), *loop("a", 2), **STATS)
    runs = {line["query"][-1]: line["longest_run"] for line in events("stats")}
    assert runs == {"a": 9, "b": 9, "c": 2, "w": 6, "x": 6, "y": 6} | dict.fromkeys("defg", 1)


def test_a_worker_that_is_left_idle_has_nothing_to_lose(program, libraries, options, events):
    with program(*SOURCES).start(libraries.ours, "script", **options(**STATS)) as process:
        send(process, *[r"\connect", "SELECT 1", r"\finish"] * 3)
        wait_until(lambda: total(events("stats"), "calls")["SELECT ?"] == 3, "the statistics")


def test_the_last_finish_writes_the_statistics(run, events):
    both = [r"\connect", "SELECT 1", r"\switch", r"\connect", "SELECT 2", r"\finish", r"\switch"]
    run(*both, "SELECT 3", r"\finish", r"\_exit", **STATS)
    assert table(events()[-2:], "event", "calls") == [("close", None), ("stats", 3)]
    assert len(events("stats")) == 1


def test_a_connection_for_each_request_gives_no_flood_and_loses_nothing(run, events):
    run(*[r"\connect", "SELECT 1", "SELECT 2", r"\finish"] * 20, **STATS)
    assert table(events("stats"), "calls", "longest_run") == [(2, 2), (38, 2)]


def test_each_period_is_written_although_the_program_is_idle(program, libraries, options, events):
    def calls():
        return total(events("stats"), "calls")["SELECT ?"]

    arguments = options(OXIPQ_LOG_STATS="1s")
    with program(*SOURCES).start(libraries.ours, "script", **arguments) as process:
        send(process, r"\connect", "SELECT 1", "SELECT 2")
        wait_until(lambda: calls() == 2, "the first period")
        send(process, *["SELECT 1", r"\finish", r"\connect"] * 2, "SELECT 1", r"\finish")
        wait_until(lambda: calls() == 5, "the second period")
        wait_until(lambda: threads_of(process) == 1, "the thread's end")


def test_memory_is_bounded_for_any_number_of_shapes(run, events):
    padding = "x" * 4000
    shapes = [f"SELECT 1 AS a{number} /*{padding}*/" for number in range(2500)]
    heaps = run(r"\connect", r"\heap", *shapes[:1200], r"\heap", *shapes[1200:], r"\heap", **STATS)
    start, full, end = map(int, heaps.stdout.split())
    assert full - start < 6_000_000
    assert end - full < 20_000
    calls = total(events("stats"), "calls", by="fingerprint")
    assert (len(calls), calls["other"], calls.total()) == (1001, 1500, 2500)


def test_any_number_of_identities_loses_nothing(run, events):
    shapes = [f"SELECT 1 AS a{number}" for number in range(1000)]
    names = [[rf"\connect application_name={n}", "SELECT 1", r"\finish"] for n in range(70)]
    run(r"\connect", *shapes, r"\switch", *(line for lines in names for line in lines), **STATS)
    calls = total(events("stats"), "calls", by="application_name")
    assert calls == {"": 1000} | {str(number): 1 for number in range(70)}


def test_a_long_text_is_not_kept(run):
    long = f"SELECT 1 /*{'x' * 5_000_000}*/"
    off, on = (
        int(run(r"\connect", long, r"\heap", **env).stdout) for env in [{"OXIPQ_LOG": "off"}, STATS]
    )
    assert on - off < 100_000


def test_threads_and_forks_count_each_command_once(program, options, events):
    parent = int(program(*SOURCES).on_ours("threads_and_forks", **options(**STATS)).stdout)
    calls = total(events("stats"), "calls", by="pid")
    assert (calls.pop(parent), sorted(calls.values())) == (1205, [7, 300, 300])
    errors = total(events("error"), "count", by="pid")
    assert (errors.pop(parent), sorted(errors.values())) == (400, [100, 100])
    assert max(line["longest_run"] for line in events("stats")) == 200
    assert table(events("fork"), "user") == [("postgres",)]


def test_statistics_add_no_system_call_to_a_query(program, options, home, events):
    def calls(**env):
        under = [require_command("strace"), "-o", home / "calls"]
        program(*SOURCES).on_ours("between_marks", under=under, **options(**env))
        lines = (home / "calls").read_text().split("\ngetppid()")[1].splitlines()[1:]
        # The log asks the socket about any pause of 10 ms, which a busy machine causes.
        lines = [line for line in lines if not re.search(r"TCP_INFO|^poll.*, 0\)", line)]
        return collections.Counter(line.split("(")[0] for line in lines)

    off, on = calls(OXIPQ_LOG="off"), calls(OXIPQ_LOG_STATS="1s")
    print(off, on)
    assert on == off
    assert on["sendto"] == 500
    assert total(events("stats"), "calls") == {"SELECT ?": 510}


def test_exit_in_a_signal_handler_does_not_hang(program, options):
    # The third line is that of the statistics.
    under = [require_command("strace"), "-o/dev/null", "-einject=pwritev2:signal=USR1:when=3"]
    program(*SOURCES).on_ours("exit_in_a_signal_handler", under=under, **options(**STATS))
