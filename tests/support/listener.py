"""A loopback listener with a thread per connection, under the scripted server and the proxy."""

import contextlib
import socket
import struct
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from typing import Self

from cluster import SUPERUSER, format_conninfo


class Listener(ABC):
    """Listens for the length of a `with` block, whose end raises what a handler raised."""

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._clients: list[tuple[socket.socket, threading.Thread]] = []
        self._failures: list[Exception] = []

    @abstractmethod
    def serve(self, client: socket.socket) -> None: ...

    @property
    def connections(self) -> int:
        """How many have been accepted."""
        return len(self._clients)

    def conninfo(self, **overrides: object) -> str:
        options = {"host": "127.0.0.1", "port": self.port, "user": SUPERUSER, "dbname": "postgres"}
        return format_conninfo({**options, **overrides})

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        shut_down(self._socket)
        self._acceptor.join()
        self._socket.close()
        for client, handler in self._clients:
            # A handler may still be reading what its client sent before it left.
            handler.join(1)
            shut_down(client)
            handler.join(10)
        if self._failures:
            raise self._failures[0]

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._socket.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                handler = threading.Thread(target=self._handle, args=[client], daemon=True)
                self._clients.append((client, handler))
                handler.start()

    def _handle(self, client: socket.socket) -> None:
        try:
            # A client may hang up at any point.
            with client, contextlib.suppress(ConnectionError):
                self.serve(client)
        except Exception as failure:
            self._failures.append(failure)


def shut_down(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + 30
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.01)
    raise RuntimeError(f"{process.args!r} did not start")
