"""OXIPQ_POOL leaves the socket open at PQfinish, and no event loop can tell."""

from pathlib import Path

import pytest

from support.events import parse_events
from support.pool import POOL
from support.project import require_command

PROGRAM = Path(__file__).parent / "programs/closed_while_watched"
INTERPRETERS = {".js": "node", ".rb": "/usr/bin/ruby"}


@pytest.mark.parametrize("suffix", [".py", *INTERPRETERS])
def test_a_connection_is_closed_while_it_is_watched(suffix, driver, libraries, server, built, home):
    python = built / "venv/bin/python"
    interpreter = python if suffix == ".py" else require_command(INTERPRETERS[suffix])
    env = POOL | {"OXIPQ_LOG": home / "log", "NODE_PATH": built / "node/node_modules"}
    stock, ours = (
        driver(interpreter, library).run(
            library, PROGRAM.with_suffix(suffix), conninfo=server.conninfo(), env=env
        )
        for library in [libraries.stock, libraries.ours]
    )
    assert ours == stock
    log = (home / "log").read_bytes()
    assert {close["kept"] for close in parse_events(log, "close")} == {True}
    assert parse_events(log, "connect")[-1]["reused"]
