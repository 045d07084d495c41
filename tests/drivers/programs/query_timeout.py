"""Runs each argument after the client's name, and prints the backend and what was raised."""

import asyncio
import json
import os
import sys

import psycopg
import psycopg2
import sqlalchemy

CONNINFO = os.environ["TEST_CONNINFO"]
BACKEND = "SELECT pg_backend_pid()"


def report(ask):
    for sql in sys.argv[2:]:
        try:
            ask(sql)
        except Exception as error:
            print(json.dumps([ask(BACKEND), type(error).__name__, str(error)]))


def with_psycopg2():
    conn = psycopg2.connect(CONNINFO)

    def ask(sql):
        with conn, conn.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchone()[0]

    report(ask)


def with_psycopg3():
    conn = psycopg.connect(CONNINFO)

    def ask(sql):
        with conn.transaction():
            return conn.execute(sql).fetchone()[0]

    report(ask)


def with_pipeline():
    conn = psycopg.connect(CONNINFO, autocommit=True)

    def ask(sql):
        with conn.pipeline():
            cursor = conn.execute(sql)
            conn.execute("SELECT 1")
        return cursor.fetchone()[0]

    report(ask)


def with_asyncio():
    run = asyncio.new_event_loop().run_until_complete
    conn = run(psycopg.AsyncConnection.connect(CONNINFO))

    async def ask(sql):
        async with conn.transaction():
            return (await (await conn.execute(sql)).fetchone())[0]

    report(lambda sql: run(ask(sql)))


def with_sqlalchemy():
    options = psycopg.conninfo.conninfo_to_dict(CONNINFO)
    engine = sqlalchemy.create_engine("postgresql+psycopg2://", connect_args=options, pool_size=1)

    def ask(sql):
        with engine.connect() as conn:
            return conn.exec_driver_sql(sql).scalar()

    report(ask)


globals()[f"with_{sys.argv[1]}"]()
