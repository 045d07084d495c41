"""OXIPQ_QUERY_TIMEOUT, and the cancel requests of both timeouts."""

import pytest

from support.cancel_proxy import (
    CANCEL_CODE,
    GSS_REQUEST,
    SSL_REQUEST,
    DowngradingCancels,
    SlowCancels,
)
from support.pool import Steps
from support.tap import Tap
from support.timeouts import QUERY, REPLY, at_once, build, each_at_once

pytestmark = pytest.mark.no_valgrind("the limit would leave it no time")

CLEAR = {"sslmode": "disable", "gssencmode": "disable"}
# The proxy ends only once its backends have.
SHORT_LIVED = {**CLEAR, "options": "-c client_connection_check_interval=100"}
TLS = {"sslmode": "require", "gssencmode": "disable"}
GSS = {"gssencmode": "require"}


def test_what_is_cancelled_on_every_channel(program, server, gss_server, ticket):
    channels = [
        server.conninfo(**CLEAR, oxipq_pipeline_begin=1, oxipq_statement_cache=100),
        server.conninfo(host=server.socket_directory, oxipq_async_connect=1),
        gss_server.conninfo(**TLS, oxipq_reply_timeout="1min"),
        gss_server.conninfo(**GSS),
    ]
    cases = build(program, "cancels", "cases")
    cases.on_ours("direct", *channels, conninfo=channels[0], env=ticket | QUERY)


def test_a_lock_leaves_no_backends_behind(program, gss_server, ticket):
    lock = build(program, "lock")

    def run(case):
        options, setting = case
        arguments = "behind_a_lock", gss_server.conninfo(**CLEAR), 10
        env = ticket | {f"OXIPQ_{setting}_TIMEOUT": "500ms"}
        waiters = int(
            lock.on_ours(*arguments, conninfo=gss_server.conninfo(**options), env=env).stdout
        )
        print(options, setting, waiters)
        # Each of the eight threads has a backend, and at most one more that is being cancelled.
        assert 0 < waiters <= (16 if setting == "REPLY" else 8)

    direct = gss_server.conninfo(**TLS)
    at_once(
        lambda: each_at_once(
            run, (CLEAR, "REPLY"), (TLS, "REPLY"), (GSS, "REPLY"), (CLEAR, "QUERY")
        ),
        lambda: lock.on_ours("pipeline_of_many_transactions", direct, conninfo=direct, env=REPLY),
    )


def test_a_late_cancel(program, server, gss_server, ticket):
    late = build(program, "late_cancel")

    def hits_no_later_command(scenario):
        with SlowCancels(server.port, delay=1) as proxy:
            late.on_ours(scenario, conninfo=proxy.conninfo(**CLEAR), env=QUERY)
        assert proxy.sent_meanwhile == [b""]

    def does_not_delay_the_error():
        with SlowCancels(server.port, delay=None) as proxy:
            late.on_ours("error_does_not_wait", conninfo=proxy.conninfo(**SHORT_LIVED), env=REPLY)
        assert len(proxy.sent_meanwhile) == 1

    def is_never_downgraded(case):
        options, request = case
        with DowngradingCancels(gss_server.port) as proxy:
            conninfo = gss_server.conninfo(port=proxy.port, **options)
            late.on_ours("ends_by_itself", conninfo=conninfo, env=ticket | QUERY)
        assert set(proxy.packets) == {request}

    def is_encrypted(case):
        options, request = case
        with Tap(gss_server.port) as tap:
            conninfo = gss_server.conninfo(port=tap.port, **options)
            late.on_ours("is_cancelled", conninfo=conninfo, env=ticket | QUERY)
        _, cancel, *_ = tap.recordings
        assert cancel.sent.startswith(request)
        assert CANCEL_CODE not in cancel.sent

    waits = [f"next_command{whose}_waits" for whose in ["", "_of_an_event_loop", "_of_a_child"]]
    # The options would allow a request in the clear.
    preferred = ({"gssencmode": "disable"}, SSL_REQUEST), ({"gssencmode": "prefer"}, GSS_REQUEST)
    at_once(
        lambda: each_at_once(hits_no_later_command, *waits),
        does_not_delay_the_error,
        lambda: each_at_once(is_never_downgraded, *preferred),
        lambda: each_at_once(is_encrypted, *preferred),
    )


def test_an_unanswered_cancel(program, server):
    late, children = build(program, "late_cancel"), build(program, "children")

    def closes_the_connection(scenario):
        with SlowCancels(server.port, delay=None) as proxy:
            late.on_ours(scenario, conninfo=proxy.conninfo(**SHORT_LIVED), env=QUERY)
        assert len(proxy.recordings[0].messages("Q")) == 1

    lost = "next_command_is_never_sent", "command_goes_on", "rows_go_on"
    at_once(
        lambda: each_at_once(closes_the_connection, *lost),
        lambda: late.on_ours("frozen_backend", conninfo=server.conninfo(), env=QUERY),
        lambda: children.on_ours("no_thread_for_the_cancel", conninfo=server.conninfo()),
    )


def test_a_commit_that_waits_for_a_standby(program, new_cluster):
    with new_cluster(settings={"synchronous_standby_names": "away"}) as primary:
        build(program, "commit", "cases").on_ours("is_no_success", primary.conninfo(), env=QUERY)


def test_with_the_pool(program, server):
    steps = Steps(program, server.conninfo(**CLEAR), **QUERY)

    def a_reused_backend_has_the_limit():
        outcome = steps.run("new", "SELECT 1", "reused", "SELECT pg_sleep(100)")
        assert "OXIPQ_QUERY_TIMEOUT" in outcome.stdout

    def a_backend_that_is_being_cancelled_is_not_kept():
        with SlowCancels(server.port, delay=1.5) as proxy:
            work = "new", "SELECT pg_sleep(1.4)", "new", "SELECT 1"
            outcome = steps.run(*work, conninfo=proxy.conninfo(**CLEAR))
        assert outcome.closes[0] == "cancelled"
        assert "57014" not in outcome.stdout
        assert proxy.sent_meanwhile == [b""]

    at_once(a_reused_backend_has_the_limit, a_backend_that_is_being_cancelled_is_not_kept)
