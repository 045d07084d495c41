"""PQcancel waits for the server to act, for no longer than connect_timeout."""

import contextlib
import socket
import time

import pytest

from support.scripted import Client


@pytest.fixture
def cancel(program, libraries, home):
    """Lets a client in, and then leaves its cancel request to `treat`, which gets the listener."""

    def cancel(treat, family=socket.AF_INET, options="connect_timeout=1"):
        is_local = family == socket.AF_UNIX
        address = f"{home}/.s.PGSQL.1" if is_local else ("127.0.0.1", 0)
        with contextlib.ExitStack() as stack:
            listener = stack.enter_context(socket.create_server(address, family=family, backlog=0))
            listener.settimeout(10)
            host, port = (home, 1) if is_local else listener.getsockname()
            conninfo = f"host={host} port={port} user=me {options}"
            timed = program("queries/cancel_timeout")
            process = stack.enter_context(timed.start(libraries.ours, "timed", conninfo=conninfo))
            Client(stack.enter_context(listener.accept()[0])).let_in()
            assert process.stdout.readline() == b"connected\n"

            def begin():
                process.stdin.write(b"\n")
                process.stdin.flush()

            with treat(listener, begin):
                output, _ = process.communicate(timeout=10)
        outcome, milliseconds, message = output.decode().split(" ", 2)
        return int(outcome), int(milliseconds), message

    return cancel


def never_close(listener, begin):
    begin()
    peer, _ = listener.accept()
    Client(peer).read_packet()
    return peer


def never_accept(listener, begin):
    filler = socket.socket(listener.family)
    filler.connect(listener.getsockname())
    begin()
    return filler


def close_late(listener, begin):
    with never_close(listener, begin) as peer:
        time.sleep(0.2)
    return peer


@pytest.mark.parametrize(
    ("treat", "family"),
    [
        (never_close, socket.AF_INET),
        (never_accept, socket.AF_INET),
        (never_accept, socket.AF_UNIX),
    ],
)
def test_a_peer_that_never_answers(cancel, treat, family):
    outcome, milliseconds, message = cancel(treat, family)
    assert (outcome, message) == (0, "PQcancel() -- timeout expired\n")
    assert 990 <= milliseconds < 5000


@pytest.mark.parametrize("options", ["", "connect_timeout=10"])
def test_it_returns_only_once_the_server_has_acted(cancel, options):
    outcome, milliseconds, _ = cancel(close_late, options=options)
    assert outcome == 1
    assert milliseconds >= 200
