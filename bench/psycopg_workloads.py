"""Usage: psycopg_workloads.py CONNINFO fetch|executemany ROWS

Prints the line that report.h describes.
"""

import re
import sys
import time
from pathlib import Path

import psycopg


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


def usage() -> list[float]:
    status = Path("/proc/self/status").read_text()
    memory = map(int, re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))
    return [time.monotonic(), time.process_time(), *memory]


if __name__ == "__main__":
    _, conninfo, name, count = sys.argv
    before = usage()
    checksum = {"fetch": fetch, "executemany": executemany}[name](conninfo, int(count))
    used = [now - then for now, then in zip(usage(), before, strict=True)]
    libraries = set(re.findall(r"/\S*/libpq[-.]\S*", Path("/proc/self/maps").read_text()))
    print(*used, checksum, *libraries)
