"""OXIPQ_POOL: what is kept, for how long, and that nothing passes from one use to the next."""

import socket
import subprocess
import time

import pytest

from support.compiler import scenarios
from support.gvisor import under_gvisor
from support.pool import POOL, SOURCES, Steps
from support.proxy import Faults, Proxy
from support.tap import Tap
from support.tls import PASSWORD, WITH_OPENSSL
from support.waiting import wait_for_row

CALLS = "connection/pool/calls"
CLEANUP = "connection/pool/openssl_cleanup"
AFTER_A_FAILED_RESET = [name for name in scenarios(CALLS) if name.endswith("after_a_failed_reset")]
SHORTCUTS = {"OXIPQ_PIPELINE_BEGIN": "1", "OXIPQ_STATEMENT_CACHE": "9"}
# Returns once the reset has released the lock.
ANSWERED = "other SELECT pg_advisory_lock(25)"
CANCEL_CODE = (80877102).to_bytes(4)
FAILING_RESET = Faults(replace=(b"DISCARD ALL", b"DISCARD ILL"))


@pytest.fixture
def steps(program, server):
    return Steps(program, server.conninfo())


@pytest.fixture
def on_each(program, release_server):
    return Steps(program, release_server.conninfo())


@pytest.mark.parametrize("scenario", scenarios(CALLS, but=AFTER_A_FAILED_RESET))
def test_calls(program, server, scenario):
    program(CALLS, *SOURCES).on_ours(scenario, conninfo=server.conninfo(), env=POOL)


@pytest.mark.parametrize("scenario", scenarios(CALLS, but=AFTER_A_FAILED_RESET))
def test_calls_over_tls(program, tls_server, scenario):
    conninfo = tls_server.conninfo(sslmode="require")
    program(CALLS, *SOURCES).on_ours(scenario, conninfo=conninfo, env=POOL)


@pytest.mark.no_valgrind
def test_under_gvisor(program, server, home):
    options = {"conninfo": server.conninfo(), "env": POOL, "under": under_gvisor(home)}
    program(CALLS, *SOURCES).on_ours("the_socket_leaves_an_epoll_set", **options)


def test_off_by_default(steps):
    outcome = steps.run("new", "SELECT 1", "finish", "gone", "new", OXIPQ_POOL="")
    assert outcome.connects == outcome.closes == []


@pytest.mark.parametrize(
    "env", [{}, {"TEST_POLLING": "1"}, {"TEST_POLLING": "1", "OXIPQ_ASYNC_CONNECT": "1"}]
)
def test_a_connect_needs_no_answer_and_knows_its_login(program, tls_server, openssl, env):
    conninfo = tls_server.conninfo(user="by_scram", password=PASSWORD, sslmode="require")
    conninfo += f" host=/nonexistent,127.0.0.1 port={tls_server.port} max_protocol_version=latest"
    outcome = Steps(program, conninfo, **openssl, **env).compare(
        *["new", "SELECT 1", "freeze", "reused", "facts", "send SELECT 2", "thaw", "collect"]
    )
    assert outcome.connects[-2:] == ["none_idle", "reused"]
    assert outcome.closes == ["kept", "kept"]
    reused = next(event for event in outcome.events if event.get("reused"))
    assert (reused["encryption"], reused["address"]) == ("tls", "127.0.0.1")
    assert reused["backend_pid"] == outcome.events[-1]["backend_pid"]
    assert outcome.events[-1]["round_trips"] == 1


def test_a_session_that_ran_nothing_is_reused(on_each):
    outcome = on_each.compare("new", "reused", "reused", "SELECT 1", "reused", "reused", "SELECT 2")
    assert outcome.closes == ["kept"] * 5


def test_each_statement_is_sent_once_on_one_socket(steps, server):
    with Tap(server.port) as tap:
        requests = ["new", "SELECT 1", "reused", "SELECT 2", "reused", "SELECT 3"]
        steps.run(*requests, conninfo=tap.conninfo(sslmode="disable"))
    [recording] = tap.recordings
    assert recording.messages("Q")[2:] == [b"SELECT 1\0", b"SELECT 2\0", b"SELECT 3\0"]
    assert recording.messages("X") == [b""]


DIRTY = [
    "SET TIME ZONE 'Asia/Tokyo'; SET NAMES 'LATIN1'; SET search_path TO nowhere",
    "SELECT set_config('DateStyle', 'German', false); SET application_name = dirty",
    "SET standard_conforming_strings = off; SET work_mem = '77MB'",
    "SELECT pg_advisory_lock(25); PREPARE p AS SELECT; DECLARE c CURSOR WITH HOLD FOR SELECT",
    "SELECT nextval('public.counter') > 0; LISTEN news",
    "SET SESSION AUTHORIZATION pg_monitor; SET default_transaction_read_only = on",
]
INSPECT = [
    "SELECT name, setting FROM pg_settings WHERE source <> 'default' ORDER BY 1",
    "SELECT current_user, session_user, pg_my_temp_schema()",
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
    "SELECT name FROM pg_cursors UNION ALL SELECT pg_listening_channels()",
    "SELECT lastval()",
]


@pytest.mark.parametrize("is_answered", [False, True])
def test_nothing_passes_on(on_each, release_server, is_answered):
    conninfo = release_server.fresh_database(options="-c lock_timeout=7s")
    release_server.sql("CREATE SEQUENCE counter", dbname="fresh")
    pause = ["finish", ANSWERED] if is_answered else ["freeze"]
    first = "send SELECT name FROM pg_prepared_statements"
    on_each.compare(
        *["new", *DIRTY, "other NOTIFY news", *pause, "reused", "facts", first, "thaw", "collect"],
        *["facts", *INSPECT],
        conninfo=conninfo,
        PGTZ="Europe/Paris",
    )


def test_the_same_zone_is_set_again_behind_the_reset(on_each):
    zone = "SELECT set_config('TimeZone', 'Asia/Tokyo', false)"
    on_each.compare(
        *["new", zone, "freeze", "reused", "facts", f"send {zone}", "thaw", "collect", "facts"]
    )


def test_commands_that_are_not_waited_for_surround_the_reset(on_each):
    request = ["prepare SELECT 1", "execute"]
    outcome = on_each.compare(
        *["new", *request, "freeze", "DEALLOCATE s", "reused", "reused", "prepare SELECT 1"],
        *["thaw", "execute", "SELECT name FROM pg_prepared_statements", "DEALLOCATE s"],
        *["freeze", "prepare SELECT 1", "thaw", "new"],
        **SHORTCUTS,
    )
    assert outcome.closes == ["kept", "kept", "busy", "kept"]


def test_the_query_timeout_applies_and_does_not_pass_on(steps):
    outcome = steps.run(
        *["new", "SELECT 1", "finish", "shell sleep 1.2", "reused", "SELECT 2"],
        *["reused", "SELECT pg_sleep(20)", "either", "SELECT pg_sleep(0.2)"],
        OXIPQ_QUERY_TIMEOUT="1s",
    )
    assert [event["sqlstate"] for event in outcome.events if event["event"] == "error"] == ["57014"]
    # The error may come before the server has confirmed the cancel.
    assert outcome.closes[2] in ("kept", "cancelled")


def test_one_whose_cancel_is_on_its_way_is_closed(steps, server):
    """The request is held up until the command has ended by itself."""

    class SlowToCancel(Proxy):
        def serve(self, client):
            if client.recv(8, socket.MSG_PEEK | socket.MSG_WAITALL)[4:] == CANCEL_CODE:
                time.sleep(0.6)
            super().serve(client)

    with SlowToCancel(server.port) as proxy:
        outcome = steps.run(
            *["new", "SELECT pg_sleep(0.8)", "finish"],
            conninfo=proxy.conninfo(sslmode="disable"),
            OXIPQ_QUERY_TIMEOUT="400ms",
        )
    assert outcome.closes == ["cancelled"]


@pytest.mark.no_valgrind
def test_each_allocation_fails(program, server):
    sweep = program("connection/pool/allocations", "support/intercept/heap")
    sweep.on_ours("sweep", conninfo=server.conninfo(sslmode="disable"), env=POOL)


@pytest.mark.parametrize(
    ("sql", "reason", "witness"),
    [
        ("SET app.user_id = 1", "custom_setting", "current_setting('app.user_id', true)"),
        ("BEGIN; SET LOCAL a.b = 1; END", "custom_setting", "current_setting('a.b', true)"),
        ("SELECT set_config('a.b', '1', true)", "custom_setting", "current_setting('a.b', true)"),
        ("SELECT setseed(0); SELECT random() > 1", "session_state", "1"),
        ("DO $$BEGIN SET a.b = 1; END$$", "session_state", "current_setting('a.b', true)"),
        ("LOAD 'auto_explain'", "session_state", "current_setting('auto_explain.log_level', true)"),
        (
            "CREATE TEMP TABLE t AS SELECT 1",
            "temporary_schema",
            "pg_my_temp_schema(), set_config('temp_buffers', '1MB', false)",
        ),
        ("BEGIN; SELECT pg_advisory_xact_lock(25)", "transaction", "pg_advisory_lock(25)"),
        ("BEGIN; SELECT 1/0", "transaction", "1"),
        ("send SELECT 1", "busy", "1"),
        ("COPY (SELECT 1) TO STDOUT", "busy", "1"),
    ],
)
def test_what_a_reset_cannot_undo_is_closed(steps, sql, reason, witness):
    assert steps.compare("new", sql, "new", f"SELECT {witness}").closes[0] == reason


def test_a_dblink_connection_does_not_pass_on(steps, server):
    conninfo = server.fresh_database()
    server.sql("CREATE EXTENSION dblink", dbname="fresh")
    connect = f"SELECT dblink_connect('a', $${conninfo}$$)"
    assert steps.compare("new", connect, "new", connect, conninfo=conninfo).closes[0] != "kept"


def test_nor_does_one_that_a_function_opened(on_each, release_server):
    conninfo = release_server.fresh_database()
    function = f"CREATE FUNCTION f() RETURNS text RETURN dblink_connect('a', $${conninfo}$$)"
    release_server.sql("CREATE EXTENSION dblink", function, dbname="fresh")
    outcome = on_each.compare("new", "SELECT f()", "new", "SELECT f()", conninfo=conninfo)
    assert outcome.closes == ["session_state"] * 2


def test_a_begin_that_was_not_waited_for_is_a_transaction(steps):
    outcome = steps.compare("new", "SELECT 1", "reused", "BEGIN", "new", "SELECT 2", **SHORTCUTS)
    assert outcome.closes == ["kept", "transaction", "kept"]


def test_replication_is_not_kept(steps):
    outcome = steps.run("new replication=database", "SELECT 1", "new replication=database")
    assert outcome.connects == outcome.closes == ["replication"] * 2


@pytest.mark.parametrize("first", [["SELECT 1"], []])
def test_a_database_with_a_login_trigger_is_not_pooled(steps, server, pg18, first):
    conninfo = server.fresh_database()
    server.sql(
        "CREATE FUNCTION f() RETURNS event_trigger LANGUAGE plpgsql"
        " AS $$BEGIN SET work_mem = '77MB'; END$$",
        "CREATE EVENT TRIGGER t ON login EXECUTE FUNCTION f()",
        dbname="fresh",
    )
    outcome = steps.compare("new", *first, "new", "SHOW work_mem", conninfo=conninfo)
    assert outcome.closes[-1] == "login_setup"


def test_a_role_that_the_login_sets_is_not_lost(on_each):
    role = "new options=-crole=pg_monitor"
    outcome = on_each.compare(role, "SELECT 1", role, "SELECT current_user")
    assert outcome.closes == ["login_setup"] * 2


def test_none_is_reused_a_minute_after_its_login(steps):
    outcome = steps.run(
        *["new", "SELECT 1", "skip 40", "reused", "SELECT pg_advisory_lock(25)", "finish"],
        *[ANSWERED, "skip 20"],
        *["new", "SELECT 1", "skip 60", "new"],
    )
    assert outcome.connects[2] in ("expired", "none_idle")
    assert outcome.closes == ["kept", "kept", "expired", "kept"]


@pytest.mark.parametrize(
    "change", ["ALTER USER visitor NOLOGIN", "REVOKE CONNECT ON DATABASE fresh FROM public"]
)
@pytest.mark.parametrize("is_own", [False, True])
def test_a_lost_right_is_applied(steps, server, change, is_own):
    conninfo = server.fresh_database()
    server.sql("DROP USER IF EXISTS visitor", "CREATE USER visitor")
    applied = ["new", change] if is_own else ["finish", f"other {change}", "skip 60"]
    steps.run("new user=visitor", "SELECT 1", *applied, "refused user=visitor", conninfo=conninfo)


@pytest.mark.parametrize("env", [{}, {"TEST_POLLING": "1"}, {"OXIPQ_FAILOVER": "1"}])
@pytest.mark.parametrize("sslmode", ["disable", "prefer"])
def test_an_idle_one_gives_up_its_slot(program, tls_server, sslmode, env):
    tls_server.fresh_database()
    tls_server.sql("ALTER DATABASE fresh CONNECTION LIMIT 1")
    login = {"user": "by_scram", "password": PASSWORD, "dbname": "fresh", "sslmode": sslmode}
    outcome = Steps(program, tls_server.conninfo(**login), **env).run(
        *["new", "SELECT 1", "new application_name=second", "SELECT 2"],
        "reused application_name=second",
    )
    connects = [event for event in outcome.events if event["event"] == "connect"]
    assert [event["outcome"] for event in connects] == ["ok", "failed", "ok", "ok"]
    assert {event["encryption"] for event in connects} == {"tls" if sslmode == "prefer" else "none"}


def test_a_server_that_stays_full_is_dialled_twice(steps, server):
    server.sql("DROP USER IF EXISTS no_slot", "CREATE USER no_slot CONNECTION LIMIT 0")
    outcome = steps.run("new", "SELECT 1", "refused user=no_slot", "gone", "refused user=no_slot")
    dials = [event["outcome"] for event in outcome.events if event["event"] == "connect"]
    assert dials == ["ok", "failed", "failed", "failed"]


def test_an_idle_one_does_not_stop_drop_database(steps, server):
    server.fresh_database()
    began = time.monotonic()
    steps.run(
        *["new dbname=fresh", "SELECT 1", "finish", "other DROP DATABASE fresh"], OXIPQ_POOL_IDLE=""
    )
    assert time.monotonic() - began >= 2


def test_none_is_reused_when_the_server_is_about_to_end_it(on_each):
    new, reused = (f"{it} options=-cidle_session_timeout=1min" for it in ["new", "reused"])
    idle = ["SELECT pg_advisory_lock(25)", "finish", ANSWERED]
    on_each.run(new, *idle, reused, *idle, "skip 30", new)


def test_one_that_has_died_is_replaced_unseen(on_each):
    end = "other SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(%d)"
    outcome = on_each.compare("new", "SELECT 1", "finish", end, "gone", "new", "SELECT 2")
    assert outcome.connects[1] in ("lost", "none_idle")


@pytest.mark.parametrize("call", ["pg_terminate_backend(pid)", "pg_reload_conf()"])
def test_none_is_reused_once_the_process_has_signalled_it(steps, call):
    """A frozen backend stands for one that has yet to act on the signal."""
    signal = f"SELECT {call} FROM pg_stat_activity WHERE application_name = 'idle'"
    idle = "new application_name=idle"
    steps.run(idle, "SELECT 1", "freeze", "new", signal, idle, "SELECT 2")


def test_one_that_does_not_answer_is_replaced_unseen(steps):
    outcome = steps.run("new", "SELECT 1", "freeze", "finish", "skip 1", "new", "SELECT 2")
    assert outcome.connects[1] in ("unanswered", "none_idle")


def test_a_short_timeout_that_fails_the_reset_is_not_seen(steps, server):
    with Proxy(server.port, to_server=FAILING_RESET, to_client=Faults(delay=0.01)) as proxy:
        conninfo = proxy.conninfo(sslmode="disable")
        steps.compare("new", "SET statement_timeout = '9s'", "new", "SELECT 1", conninfo=conninfo)


@pytest.mark.parametrize("scenario", AFTER_A_FAILED_RESET)
def test_a_failed_reset(program, release_server, scenario):
    release_server.fresh_database()
    release_server.sql("CREATE SEQUENCE ran", dbname="fresh")
    with Proxy(release_server.port, to_server=FAILING_RESET) as proxy:
        program(CALLS, *SOURCES).on_ours(
            scenario,
            "SELECT nextval('ran')",
            conninfo=proxy.conninfo(dbname="fresh", sslmode="disable"),
            env=POOL | SHORTCUTS,
        )
    assert release_server.sql("SELECT is_called FROM ran", dbname="fresh") == "f"


@pytest.mark.parametrize("first", [["SELECT 1"], []])
@pytest.mark.parametrize("is_local", [False, True])
def test_the_server_is_told_at_exit(steps, tls_server, first, is_local):
    start = tls_server.log.stat().st_size
    host = tls_server.socket_directory if is_local else "127.0.0.1"
    outcome = steps.run("new", *first, conninfo=tls_server.conninfo(host=host))
    assert outcome.closes == ["kept"]
    pid = outcome.events[-1]["backend_pid"]
    wait_for_row(tls_server, f"pg_class WHERE NOT EXISTS (SELECT pg_stat_get_activity({pid}))")
    assert f"[{pid}]" not in tls_server.log.read_text()[start:]


@pytest.mark.no_valgrind
@pytest.mark.parametrize("scenario", scenarios(CLEANUP))
def test_the_program_cleans_openssl_up(program, tls_server, openssl, home, scenario):
    """Each record of a CBC cipher needs OpenSSL's random numbers."""
    policy = "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nCipherString=SHA256\n"
    (home / "cbc.cnf").write_text(policy)
    conninfo = tls_server.conninfo(sslmode="require", ssl_max_protocol_version="TLSv1.2")
    env = POOL | openssl | {"OPENSSL_CONF": "cbc.cnf"}
    program(CLEANUP, *SOURCES, flags=WITH_OPENSSL).on_ours(scenario, conninfo=conninfo, env=env)


def test_the_target_holds_after_a_promotion_and_a_demotion(
    program, new_cluster, release_server, release, shared_directory
):
    backup = shared_directory / f"pool-standby-{release.major}"
    command = [release.tool("pg_basebackup"), "-d", release_server.conninfo(), "-D", backup]
    subprocess.run([*command, "-R", "-c", "fast", "--no-sync"], check=True)
    standby, writable = "target_session_attrs=standby", "target_session_attrs=read-write"
    with new_cluster(release, template=backup) as cluster:
        outcome = Steps(program, cluster.conninfo()).run(
            *[f"new {standby}", "SELECT 1", f"reused {standby}", "finish"],
            *["other SELECT pg_promote()", f"refused {standby}", "env TEST_POLLING=1"],
            *[f"new {writable}", "SET default_transaction_read_only = on", f"reused {writable}"],
            *["finish", "other ALTER SYSTEM SET default_transaction_read_only = on"],
            *["other SELECT pg_reload_conf(), pg_sleep(0.2)", f"refused {writable}"],
        )
    assert outcome.connects.count("target") == 2
