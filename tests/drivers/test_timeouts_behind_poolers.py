"""The timeouts' cancel requests pass through PgBouncer and Pgpool-II."""

import re

import pytest

from pooler import pgbouncer, pgpool
from support.cancel_proxy import SlowCancels
from support.project import require_command
from support.timeouts import QUERY, at_once, build

CLEAR = "sslmode=disable gssencmode=disable"
TLS = "sslmode=require gssencmode=disable"


@pytest.fixture(params=["PgBouncer", "newer PgBouncer", "Pgpool-II"])
def pooled(request, tls_server, newer_pgbouncer):
    """The pooler's conninfo, and that of the same database without it."""
    key, certificate = tls_server.data / "server.key", tls_server.data / "server.crt"
    if request.param == "Pgpool-II":
        tls = {"ssl": "on", "ssl_key": key, "ssl_cert": certificate}
        pooler, database = pgpool(tls_server, num_init_children=80, **tls), "postgres"
    else:
        is_newer = request.param != "PgBouncer"
        pooler = pgbouncer(
            newer_pgbouncer if is_newer else require_command("pgbouncer"),
            tls_server,
            pool_mode="transaction" if is_newer else "session",
            default_pool_size=60,
            client_tls_sslmode="allow",
            client_tls_key_file=key,
            client_tls_cert_file=certificate,
        )
        database = "fresh"
    with pooler as conninfo:
        yield conninfo, tls_server.conninfo(dbname=database)


def test_cancels(program, pooled):
    conninfo, direct = pooled
    port = int(re.search(r"port='(\d+)'", conninfo)[1])
    cancels = build(program, "cancels", "cases")
    lock, late = build(program, "lock"), build(program, "late_cancel")

    def query_timeout():
        cancels.on_ours("through_a_pooler", f"{conninfo} {CLEAR}", f"{conninfo} {TLS}", env=QUERY)

    def reply_timeout(options):
        env = {"OXIPQ_REPLY_TIMEOUT": "500ms"}
        run = lock.on_ours("behind_a_lock", direct, 2, conninfo=f"{conninfo} {options}", env=env)
        assert 0 < int(run.stdout) <= 16

    def cancel_that_comes_after_the_error():
        with SlowCancels(port, delay=0.5) as proxy:
            reply_timeout(f"{CLEAR} port={proxy.port}")

    def late_cancel(scenario):
        with SlowCancels(port, delay=1) as proxy:
            late.on_ours(scenario, conninfo=f"{conninfo} {CLEAR} port={proxy.port}", env=QUERY)
        assert proxy.sent_meanwhile == [b""]

    at_once(
        query_timeout,
        lambda: reply_timeout(TLS),
        cancel_that_comes_after_the_error,
        lambda: late_cancel("next_command_waits"),
        lambda: late_cancel("next_client"),
    )
