"""The report of a lost connection repeats a fatal error that the caller has not been given."""

import pytest

from support.hints import hints_after

WORDS = "terminating connection due to idle-session timeout"


@pytest.mark.parametrize(
    ("scenario", "sslmode", "is_repeated"),
    [
        ("by_exec", "disable", True),
        ("by_exec_params", "require", True),
        ("by_consume_input", "disable", True),
        ("by_consume_input", "require", True),
        ("by_a_listener", "disable", True),
        ("by_get_result", "disable", False),
    ],
)
def test_an_idle_session_is_ended(program, tls_server, home, scenario, sslmode, is_repeated):
    last_words, log = program("faults/last_words"), home / "log"
    conninfo = tls_server.conninfo(sslmode=sslmode)
    ours = last_words.on_ours(scenario, conninfo=conninfo, env={"OXIPQ_LOG": log}).stdout
    stock = last_words.on_stock(scenario, conninfo=conninfo).stdout
    assert "closed" in stock
    assert hints_after(stock, ours) == [f"The server's last message was: {WORDS}"] * is_repeated
    # The server's own text may quote the application's data.
    assert WORDS not in log.read_text()
