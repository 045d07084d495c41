"""Writes steadily through a pool, and prints what became of each write. None is ever repeated."""

import asyncio
import itertools
import sys
import time

CLIENT, WRITER = sys.argv[1:]
PAUSE = 0.05
numbers = itertools.count()


def report(outcome: str, number: int, detail: object) -> None:
    print(outcome, number, time.monotonic(), " ".join(str(detail).split()), flush=True)


def with_psycopg2() -> None:
    import psycopg2.pool

    pool = psycopg2.pool.SimpleConnectionPool(1, 1, "")
    for number in numbers:
        try:
            conn = pool.getconn()
            try:
                with conn, conn.cursor() as cursor:
                    cursor.execute("SELECT write(%s, %s)", (WRITER, number))
                    [port] = cursor.fetchone()
            finally:
                pool.putconn(conn)
            report("done", number, port)
        except psycopg2.Error as error:
            report("failed", number, error)
        time.sleep(PAUSE)


async def with_sqlalchemy() -> None:
    from sqlalchemy import exc, text
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine("postgresql+psycopg://")

    async def write_steadily() -> None:
        for number in numbers:
            try:
                async with engine.begin() as conn:
                    values = {"writer": WRITER, "n": number}
                    port = await conn.scalar(text("SELECT write(:writer, :n)"), values)
                report("done", number, port)
            except exc.DBAPIError as error:
                report("failed", number, error)
            await asyncio.sleep(2 * PAUSE)

    await asyncio.gather(write_steadily(), write_steadily())


if CLIENT == "psycopg2":
    with_psycopg2()
else:
    asyncio.run(with_sqlalchemy())
