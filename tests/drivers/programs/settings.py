"""Two pools in one process, each with its own result limit. It prints what each of them sees."""

import contextlib
import sys

import psycopg
import psycopg2
import psycopg2.extensions
import psycopg2.pool
import psycopg_pool

CONNINFO = sys.argv[2]
LIMIT = "oxipq_max_result_bytes"


def psycopg3_pool(stack, conninfo, **options):
    pool = psycopg_pool.ConnectionPool(conninfo, kwargs=options, min_size=1, open=True)
    conn = stack.enter_context(stack.enter_context(pool).connection())
    return conn, conn.info.get_parameters(), psycopg.connect(conn.info.dsn)


def psycopg2_pool(stack, conninfo, **options):
    pool = psycopg2.pool.ThreadedConnectionPool(1, 1, conninfo, **options)
    stack.callback(pool.closeall)
    conn = pool.getconn()
    return conn, conn.get_dsn_parameters(), psycopg2.connect(**conn.get_dsn_parameters())


def fetch(conn):
    try:
        cursor = conn.cursor()
        cursor.execute("SELECT repeat('x', 5000)")
        return len(cursor.fetchone()[0])
    except (psycopg.Error, psycopg2.Error) as error:
        return f"{type(error).__name__} {error.diag.sqlstate}"


open_pool = {"psycopg3": psycopg3_pool, "psycopg2": psycopg2_pool}[sys.argv[1]]
with contextlib.ExitStack() as stack:
    small = open_pool(stack, f"{CONNINFO} {LIMIT}=1kB", application_name="small")
    large = open_pool(stack, CONNINFO, **{LIMIT: "1 MB"})
    for conn, parameters, copy in small, large:
        assert conn.info.parameter_status("oxipq_version")
        print(parameters[LIMIT], fetch(conn), fetch(copy), sep=", ")
        copy.close()
