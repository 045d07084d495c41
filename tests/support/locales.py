"""A server that speaks German in ISO 8859-1. conftest.py loads the fixture."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from cluster import Cluster
from postgres import Installation
from support.project import output_of, require_command

LOCALE = "de_DE.ISO-8859-1"
RULES = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n"


@pytest.fixture(scope="session")
def german_server(
    new_cluster: Callable[..., Cluster], debian: Installation, shared_directory: Path
) -> Iterator[Cluster]:
    require_command("localedef")
    output_of("localedef", "-i", "de_DE", "-f", "ISO-8859-1", shared_directory / LOCALE)
    env = {"LOCPATH": str(shared_directory), "LC_CTYPE": LOCALE}
    with new_cluster(debian, hba=RULES, settings={"lc_messages": LOCALE}, env=env) as cluster:
        yield cluster
