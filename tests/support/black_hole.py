"""A loopback port that drops packets, as a dead host does."""

import contextlib
import socket
from collections.abc import Iterator


@contextlib.contextmanager
def black_hole(host: str = "127.0.0.1") -> Iterator[socket.socket]:
    """A listener whose backlog is full. It answers again once it has accepted a connection."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with (
        socket.create_server((host, 0), family=family, backlog=0) as listener,
        socket.create_connection(listener.getsockname()[:2]),
    ):
        yield listener
