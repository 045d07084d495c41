"""What docs/installing.md says of a wheel that bundles a renamed libpq and its own OpenSSL."""

import sys

import pytest

from support.project import output_of
from support.tls import PASSWORD
from support.tree import Observed, Tree, observe

REQUIREMENT = "psycopg[binary]==3.3.11"
PROGRAM = """
import sys, psycopg
with psycopg.connect(sys.argv[1]) as conn:
    with conn.pipeline():
        answer = conn.execute("SELECT %s * 7", [6])
    print(psycopg.pq.__impl__, conn.pgconn.ssl_in_use, answer.fetchone()[0])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    output_of(sys.executable, "-m", "pip", "install", "--quiet", f"--target={site}", REQUIREMENT)
    return site


@pytest.mark.parametrize("how", ["LD_LIBRARY_PATH", "oxipq-run"])
def test_only_oxipq_run_replaces_the_bundled_copy(site, prefix, tls_server, environment, how):
    tree = Tree(prefix)
    (bundled,) = site.glob("psycopg_binary.libs/libpq-*")
    launcher, loaded = {
        "LD_LIBRARY_PATH": (["env", f"LD_LIBRARY_PATH={tree.library.parent}"], bundled),
        "oxipq-run": ([tree.launcher], tree.library),
    }[how]
    conninfo = tls_server.conninfo(user="by_scram", password=PASSWORD, channel_binding="require")
    command = [*launcher, sys.executable, "-c", PROGRAM, conninfo]
    run = observe(*command, env={**environment, "PYTHONPATH": str(site)})
    assert run == Observed(0, "binary True 42\n", "", {loaded})
