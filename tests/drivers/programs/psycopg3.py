"""psycopg 3: pipeline, COPY, chunked rows, and asyncio with cancellation."""

import asyncio
import os

import psycopg

CONNINFO = os.environ["TEST_CONNINFO"]
INSERT = "INSERT INTO birds VALUES (%s, %s)"


def pipeline(conn):
    with conn.pipeline():
        for number in range(1, 501):
            conn.execute(INSERT, (number, "héron"))
        count = conn.execute("SELECT count(*) FROM birds")
    print("pipelined:", count.fetchone())

    try:
        with conn.pipeline():
            conn.execute(INSERT, (501, "rolled back"))
            conn.execute(INSERT, (1, "duplicate"))
    except psycopg.errors.UniqueViolation as error:
        print("error:", error.sqlstate, error.diag.constraint_name)


def copy(conn):
    with conn.cursor().copy("COPY birds FROM STDIN (FORMAT binary)") as rows:
        rows.set_types(["int4", "text"])
        for number in range(501, 1001):
            rows.write_row((number, None))
    with conn.cursor().copy("COPY (SELECT * FROM birds WHERE id IN (500, 501)) TO STDOUT") as rows:
        print("copied:", sorted(rows.rows()))


def stream(conn):
    rows = conn.cursor().stream("SELECT id FROM birds", binary=True, size=64)
    print("sum, in chunks:", sum(number for (number,) in rows))


async def concurrently():
    async def square(number):
        async with await psycopg.AsyncConnection.connect(CONNINFO) as conn:
            cursor = await conn.execute("SELECT %s::int ^ 2", (number,))
            return await cursor.fetchone()

    print("gathered:", await asyncio.gather(*map(square, range(4))))

    async with await psycopg.AsyncConnection.connect(CONNINFO, autocommit=True) as conn:
        started = asyncio.Event()
        conn.add_notice_handler(lambda _: started.set())
        sleep = "DO $$ BEGIN RAISE NOTICE 'started'; PERFORM pg_sleep(600); END $$"
        sleeper = asyncio.create_task(conn.execute(sleep))
        await started.wait()
        await conn.cancel_safe()
        try:
            await sleeper
        except psycopg.errors.QueryCanceled as error:
            print("cancelled:", error.diag.message_primary)


print("libpq 18 or later:", psycopg.pq.version() >= 180000)
with psycopg.connect(CONNINFO, autocommit=True) as conn:
    conn.execute("CREATE TABLE birds (id int PRIMARY KEY, name text)")
    pipeline(conn)
    copy(conn)
    stream(conn)
asyncio.run(concurrently())
