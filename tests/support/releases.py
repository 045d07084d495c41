"""Fixtures that run a test twice: with PostgreSQL 18's programs and server, and with Debian's."""

from collections.abc import Callable, Iterator

import pytest

from cluster import Cluster
from postgres import Installation
from support.program import Program

LOGICAL = {"wal_level": "logical"}


@pytest.fixture(scope="session", params=["pg18", "debian"])
def release(request: pytest.FixtureRequest) -> Installation:
    installation: Installation = request.getfixturevalue(request.param)
    return installation


@pytest.fixture(scope="session")
def release_server(release: Installation, new_cluster: Callable[..., Cluster]) -> Iterator[Cluster]:
    """A server of that release, which allows logical replication."""
    with new_cluster(release, settings=LOGICAL) as cluster:
        yield cluster


@pytest.fixture
def release_tool(release: Installation, tool: Callable[..., Program]) -> Callable[[str], Program]:
    return lambda name: tool(name, release)
