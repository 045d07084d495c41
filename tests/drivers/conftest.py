"""Fixtures, on top of those in tests/. docs/drivers.md is the introduction."""

import os
from pathlib import Path

import pytest

from support.program import Program


@pytest.fixture(scope="session", autouse=True)
def built():
    """Where the Makefile has put the drivers."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert "DRIVERS" in os.environ, "run these tests with `make test-drivers`"
    assert not routes, "run these tests under tests/drivers/loopback-only"
    return Path(os.environ["DRIVERS"])


@pytest.fixture
def driver(libraries, environment):
    """`driver(executable, library)` is a program that finds that library when it asks for libpq."""
    # Made-up host names fail without a question to the name server.
    environment = {**environment, "LANG": "C.UTF-8", "RES_OPTIONS": "attempts:0"}

    def driver(executable, library):
        # Stock's directory also has its own libxml2, libstdc++ and more, so it stays off the path.
        return Program(executable, libraries, environment, preload=library is not libraries.ours)

    return driver
