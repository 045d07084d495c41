"""What the tests of the timeouts share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support.program import Program

REPLY = {"OXIPQ_REPLY_TIMEOUT": "1s"}
QUERY = {"OXIPQ_QUERY_TIMEOUT": "1s"}


def build(program: Callable[..., Program], *names: str) -> Program:
    sources = [f"faults/timeouts/{name}" for name in [*names, "common"]]
    return program(*sources, "faults/frozen")


def at_once(*runs: Callable[[], object]) -> None:
    """These tests only wait, so they need not take turns."""
    with ThreadPoolExecutor(len(runs)) as pool:
        for future in [pool.submit(run) for run in runs]:
            future.result()


def each_at_once(run: Callable[..., object], *cases: object) -> None:
    at_once(*(partial(run, case) for case in cases))
