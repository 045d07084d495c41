"""Stops its own backend, and prints how long the next query waited and what it raised."""

import asyncio
import contextlib
import os
import signal
import sys
import time

import psycopg
import psycopg2
import sqlalchemy

CONNINFO = os.environ["TEST_CONNINFO"]


@contextlib.contextmanager
def frozen(backend, expected):
    os.kill(backend, signal.SIGSTOP)
    start = time.monotonic()
    raised = []
    try:
        yield raised
    except expected as error:
        raised.append(error)
        print(time.monotonic() - start, error)
    finally:
        os.kill(backend, signal.SIGCONT)


def with_psycopg2():
    conn = psycopg2.connect(CONNINFO)
    with frozen(conn.info.backend_pid, psycopg2.OperationalError):
        conn.cursor().execute("SELECT 1")
    assert conn.closed


def with_psycopg3():
    conn = psycopg.connect(CONNINFO)
    with frozen(conn.info.backend_pid, psycopg.OperationalError):
        conn.execute("SELECT 1")
    assert conn.broken


def with_asyncio():
    async def main():
        conn = await psycopg.AsyncConnection.connect(CONNINFO)
        with frozen(conn.info.backend_pid, psycopg.OperationalError):
            await conn.execute("SELECT 1")
        assert conn.broken

    asyncio.run(main())


def with_sqlalchemy(driver):
    options = psycopg.conninfo.conninfo_to_dict(CONNINFO)
    engine = sqlalchemy.create_engine(
        f"postgresql+{driver}://", connect_args=options, pool_size=1, max_overflow=0
    )

    def backend():
        with engine.connect() as conn:
            return conn.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    first = backend()
    with frozen(first, sqlalchemy.exc.OperationalError) as raised:
        backend()
    assert raised[0].connection_invalidated
    assert backend() != first


globals()[f"with_{sys.argv[1]}"](*sys.argv[2:])
