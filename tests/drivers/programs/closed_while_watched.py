"""Closes connections that an event loop still watches, and prints what the loop saw."""

import asyncio
import os
import select

import psycopg
import psycopg2

CONNINFO = os.environ["TEST_CONNINFO"]


async def listen_and_close() -> None:
    """The usual way to LISTEN under asyncio, which never removes its reader."""
    conn = psycopg2.connect(CONNINFO)
    conn.autocommit = True
    conn.cursor().execute("LISTEN news")
    calls = []
    asyncio.get_running_loop().add_reader(conn.fileno(), lambda: calls.append(conn.closed))
    conn.close()
    await asyncio.sleep(0.3)
    print("called after close:", bool(calls))


async def query_and_close() -> None:
    for number in range(3):
        async with await psycopg.AsyncConnection.connect(CONNINFO) as conn:
            print(await (await conn.execute("SELECT %s", [number])).fetchone())


def register_each() -> None:
    with select.epoll() as watched:
        for _ in range(3):
            with psycopg.connect(CONNINFO, autocommit=True) as conn:
                watched.register(conn, select.EPOLLIN)
                conn.execute("SELECT 1")
        print(watched.poll(0.1))


asyncio.run(listen_and_close())
asyncio.run(query_and_close())
register_each()
