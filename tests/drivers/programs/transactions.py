"""Commits 20 transactions and rolls 20 back, with the client that the argument names."""

import asyncio
import contextlib
import os
import select
import sys

import psycopg
import psycopg2

CONNINFO = os.environ["TEST_CONNINFO"]
INSERT = "INSERT INTO t VALUES (%s)"


def psycopg3(pipeline=False):
    with psycopg.connect(CONNINFO, autocommit=True, prepare_threshold=None) as conn:
        for n in range(40):
            with (
                conn.transaction(force_rollback=n % 2 == 1),
                conn.pipeline() if pipeline else contextlib.nullcontext(),
            ):
                conn.execute(INSERT, (n,))


def psycopg3_pipeline():
    psycopg3(pipeline=True)


def asyncio3():
    async def transactions():
        async with await psycopg.AsyncConnection.connect(CONNINFO) as conn:
            for n in range(40):
                await conn.execute(INSERT, (n,))
                await (conn.rollback() if n % 2 else conn.commit())

    asyncio.run(transactions())


def psycopg2_async():
    """Half of the time it waits for the socket before it polls."""
    conn = psycopg2.connect(CONNINFO, async_=True)

    def wait():
        while (state := conn.poll()) != psycopg2.extensions.POLL_OK:
            reads = state == psycopg2.extensions.POLL_READ
            select.select([conn] if reads else [], [] if reads else [conn], [])

    wait()
    cursor = conn.cursor()
    for n in range(40):
        for sql in ["BEGIN", INSERT % n, "ROLLBACK" if n % 2 else "COMMIT"]:
            cursor.execute(sql)
            if n % 4 < 2:
                select.select([conn], [], [])
            wait()


globals()[sys.argv[1]]()
