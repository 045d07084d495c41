"""Usage: psycopg_workloads.py CONNINFO WORKLOAD COUNT

Prints the line that report.h describes.
"""

import sys
from typing import Any

import psycopg
import psycopg2

from bench.measured import measure


def fetch(conninfo: str, count: int) -> int:
    with psycopg.connect(conninfo) as conn:
        rows = conn.execute("SELECT generate_series(1, %s::int), 'some text'", [count]).fetchall()
    return sum(number + len(text) for number, text in rows)


def executemany(conninfo: str, count: int) -> int:
    with psycopg.connect(conninfo) as conn, conn.cursor() as cursor:
        cursor.execute("CREATE TEMP TABLE sink (id int, body text)")
        rows = ((number, "some text") for number in range(count))
        cursor.executemany("INSERT INTO sink VALUES (%s, %s)", rows)
        return int(cursor.execute("SELECT sum(id + length(body)) FROM sink").fetchall()[0][0])


def transactions(conn: Any, count: int) -> int:
    """The driver sends BEGIN before each UPDATE. If it did not, the rollback would undo nothing."""
    cursor = conn.cursor()
    cursor.execute("CREATE TEMP TABLE totals AS SELECT generate_series(0, 9) AS id, 0 AS total")
    for number in range(count):
        cursor.execute("UPDATE totals SET total = total + %s WHERE id = %s", [number, number % 10])
        conn.commit()
    cursor.execute("UPDATE totals SET total = 0")
    conn.rollback()
    cursor.execute("SELECT sum(total) FROM totals")
    if (total := int(cursor.fetchone()[0])) != sum(range(count)):
        raise SystemExit(f"the transactions left a total of {total}")
    return total


def psycopg2_transactions(conninfo: str, count: int) -> int:
    return transactions(psycopg2.connect(conninfo), count)


def psycopg3_transactions(conninfo: str, count: int) -> int:
    return transactions(psycopg.connect(conninfo), count)


WORKLOADS = {
    workload.__name__: workload
    for workload in (fetch, executemany, psycopg2_transactions, psycopg3_transactions)
}


if __name__ == "__main__":
    _, conninfo, name, count = sys.argv
    measure(lambda: WORKLOADS[name](conninfo, int(count)))
