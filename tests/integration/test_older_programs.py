"""What was built against stock 18 keeps working, and can still be built."""

import pytest

from support.compiler import CC, FLAGS, source_of
from support.headers import Header, differences
from support.oauth import oauth_cluster
from support.program import Program
from support.project import output_of


@pytest.fixture(scope="module")
def alice(new_cluster, pg18, shared_directory, closed_port):
    issuer = f"https://127.0.0.1:{closed_port}"
    with oauth_cluster(new_cluster, pg18, shared_directory, issuer) as cluster:
        yield cluster.conninfo(user="alice", oauth_issuer=issuer, oauth_client_id="app")


@pytest.mark.parametrize("name", ["libpq-events.h", "libpq/libpq-fs.h"])
def test_every_older_name_keeps_its_type_layout_and_value(libraries, tmp_path, name):
    """libpq-events.h includes the other headers."""
    old, new = Header(libraries.stock, name), Header(libraries.ours, name)
    probes = old.probes()
    measured = [header.measure(probes, "c++11", tmp_path) for header in (old, new)]
    assert len(measured[0]) == len(probes) > 0
    assert differences(*measured) == []


def test_an_older_program_runs(libraries, environment, alice, tmp_path):
    older = libraries.stock
    executable, source = tmp_path / "program", source_of("integration/older_program")
    output_of(CC, *FLAGS, f"-I{older.includedir}", "-o", executable, source, older.file)
    program = Program(executable, libraries, environment, preload=False)
    *before, user_before = program.on_stock(conninfo=alice).stdout.splitlines()
    *now, user_now = program.on_ours(conninfo=alice).stdout.splitlines()
    assert user_before == user_now == "oauth:alice"
    # As in libpq 19, the options keep their order, and all but the last keep their index.
    assert len(before) == 50
    assert now == [*before[:49], "oauth_ca_file", before[49]]
