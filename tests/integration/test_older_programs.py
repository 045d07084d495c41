"""What was built against oxipq 0.1.0 or stock 18 keeps working, and can still be built."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.compiler import CC, FLAGS, source_of
from support.headers import Header, differences
from support.oauth import oauth_cluster
from support.program import Program
from support.project import output_of
from support.tree import Tree

RELEASED_HEADERS = Path(__file__).with_name("released")
RELEASED_FILES = """
    bin/oxipq-run bin/pg_config include/libpq-events.h include/libpq-fe.h include/libpq/libpq-fs.h
    include/pg_config.h include/pg_config_manual.h include/postgres_ext.h lib/libpq.a lib/libpq.so
    lib/libpq.so.5 lib/oxipq/redirect.so lib/pkgconfig/libpq.pc share/oxipq/manifest
"""


@pytest.fixture(params=["oxipq 0.1.0", "stock 18"])
def older(request, libraries):
    if request.param == "stock 18":
        return libraries.stock
    return replace(libraries.ours, includedir=RELEASED_HEADERS)


@pytest.fixture(scope="module")
def alice(new_cluster, pg18, shared_directory, closed_port):
    issuer = f"https://127.0.0.1:{closed_port}"
    with oauth_cluster(new_cluster, pg18, shared_directory, issuer) as cluster:
        yield cluster.conninfo(user="alice", oauth_issuer=issuer, oauth_client_id="app")


@pytest.mark.parametrize("name", ["libpq-events.h", "libpq/libpq-fs.h"])
def test_every_older_name_keeps_its_type_layout_and_value(older, libraries, tmp_path, name):
    """libpq-events.h includes the other headers."""
    old, new = Header(older, name), Header(libraries.ours, name)
    probes = [probe for probe in old.probes() if "OXIPQ_VERSION" not in probe]
    measured = [header.measure(probes, "c++11", tmp_path) for header in (old, new)]
    assert len(measured[0]) == len(probes) > 0
    assert differences(*measured) == []


def test_an_older_program_runs(older, libraries, environment, alice, tmp_path):
    executable, source = tmp_path / "program", source_of("integration/older_program")
    output_of(CC, *FLAGS, f"-I{older.includedir}", "-o", executable, source, older.file)
    program = Program(executable, libraries, environment, preload=False)
    *before, user_before = program.on_stock(conninfo=alice).stdout.splitlines()
    *now, user_now = program.on_ours(conninfo=alice).stdout.splitlines()
    assert user_before == user_now == "oauth:alice"
    # As in libpq 19, the options keep their order, and all but the last keep their index.
    assert len(before) == 50
    assert now == [*before[:49], "oauth_ca_file", before[49]]


def test_the_released_layout_stays(prefix):
    assert [name for name in RELEASED_FILES.split() if not (prefix / name).is_file()] == []
    includes = Tree(prefix).pg_config("--includedir", "--pkgincludedir", "--includedir-server")
    assert includes == [f"{prefix}/include"] * 3
