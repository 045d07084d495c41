"""Waiting for what another process will do."""

import time
from collections.abc import Callable

import pytest

from cluster import Cluster


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        time.sleep(0.02)


def wait_for_row(server: Cluster, query: str, dbname: str = "postgres") -> None:
    """Until `SELECT FROM <query>` finds something."""
    wait_until(lambda: server.sql(f"SELECT 1 FROM {query}", dbname=dbname), f"a row in {query}")
