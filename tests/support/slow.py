"""Marks the tests that tests/slow.txt lists, which `make test` leaves to `make test-slow`."""

from fnmatch import fnmatchcase
from pathlib import Path

import pytest

LIST = Path(__file__).parents[1] / "slow.txt"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    lines = LIST.read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    for item in items:
        name = item.nodeid.partition("[")[0]
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            item.add_marker(pytest.mark.slow)
