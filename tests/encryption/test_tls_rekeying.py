"""TLS 1.3's KeyUpdate and TLS 1.2's renegotiation, in the middle of a transfer."""

import pytest

from support.compiler import scenarios
from support.memcheck import BULK
from support.tls import WITH_OPENSSL, server_files, write_files


@BULK
@pytest.mark.parametrize("mode", ["blocking", "non-blocking"])
@pytest.mark.parametrize("method", ["KeyUpdate", "renegotiation"])
@pytest.mark.parametrize("scenario", scenarios("encryption/tls_rekeying"))
def test_new_keys(program, server, pki, home, scenario, method, mode):
    """Stock is left out: a KeyUpdate during a blocked write can cost it the connection."""
    write_files(home, server_files(pki.server))
    conninfo = server.conninfo(host="127.0.0.1", gssencmode="disable")
    rekeying = program("encryption/tls_rekeying", flags=WITH_OPENSSL)
    rekeying.on_ours(scenario, server.port, method, mode, conninfo=conninfo, timeout=20)
