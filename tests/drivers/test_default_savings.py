"""Merged and discarded COPY rows, and the P-256 key share, behind poolers."""

import os
import re

import pytest

from cluster import give_to_server
from pooler import pgbouncer, pgpool
from support.project import require_command
from support.tap import Tap
from support.tls import server_files, write_files


@pytest.fixture(scope="module", params=["session", "transaction", "Pgpool-II"])
def pooled(request, server, pki, shared_directory):
    """A conninfo, behind which TLS is on offer."""
    directory = shared_directory / f"identity-{request.param}"
    write_files(directory, server_files(pki.server))
    give_to_server(directory)
    certificate, key = directory / "server.crt", directory / "server.key"
    if request.param == "Pgpool-II":
        pooler = pgpool(server, ssl="on", ssl_cert=certificate, ssl_key=key)
    else:
        tls = {"client_tls_cert_file": certificate, "client_tls_key_file": key}
        settings = {"pool_mode": request.param, "client_tls_sslmode": "allow", **tls}
        pooler = pgbouncer(require_command("pgbouncer"), server, **settings)
    with pooler as conninfo:
        yield conninfo


@pytest.mark.parametrize("sslmode", ["disable", "require"])
@pytest.mark.parametrize("scenario", ["text", "binary", "mixed_and_nonblocking", "bad_rows"])
def test_merged_rows(program, pooled, scenario, sslmode):
    program("queries/merged_rows").compare(scenario, conninfo=f"{pooled} sslmode={sslmode}")


@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_a_refused_copy(program, pooled, sslmode):
    """In the extended protocol, Pgpool-II 4.3 crashes on this with stock too."""
    conninfo, env = f"{pooled} sslmode={sslmode}", {"IS_POOLED": 1}
    program("queries/refused_copy").compare("simple", conninfo=conninfo, env=env)


def test_the_handshake_takes_one_round_trip(logins, pooled, openssl):
    with Tap(int(re.search(r"port='(\d+)'", pooled)[1])) as tap:
        line = f"{pooled} port={tap.port} sslmode=require"
        [outcome] = logins.on_ours(line, env=openssl | {"OPENSSL_CONF": os.devnull})
    assert not outcome.error
    assert [len(recording.client_hellos()) for recording in tap.recordings] == [1]
