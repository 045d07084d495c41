"""A TCP proxy that puts a bad network between a client and a real server."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass

from support.listener import Listener, reset_on_close, shut_down


@dataclass(frozen=True)
class Faults:
    """What happens to one direction of each connection."""

    chunk: int = 65536
    """The most bytes passed on at once."""
    delay: float = 0
    """Seconds to wait before each chunk."""
    cut_after: int | None = None
    """Ends the whole connection once this many bytes have passed."""
    reset: bool = False
    """Makes the cut a TCP reset in place of an orderly close."""
    replace: tuple[bytes, bytes] | None = None
    """Passes on the second in place of the first, wherever that lies within one chunk."""


NO_FAULTS = Faults()


class Proxy(Listener):
    def __init__(
        self, server_port: int, *, to_server: Faults = NO_FAULTS, to_client: Faults = NO_FAULTS
    ) -> None:
        super().__init__()
        self._server_port = server_port
        self._to_server = to_server
        self._to_client = to_client

    def serve(self, client: socket.socket) -> None:
        with socket.create_connection(("127.0.0.1", self._server_port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            cut = threading.Event()

            def forward(source: socket.socket, sink: socket.socket, faults: Faults) -> None:
                if not _pass_on(source, sink, faults):
                    if not cut.is_set():
                        shut_down(sink, socket.SHUT_WR)
                    return
                cut.set()
                if faults.reset:
                    reset_on_close(client)
                # Wakes the other direction. The client's socket is closed when both are done.
                shut_down(server)
                shut_down(client, socket.SHUT_RD if faults.reset else socket.SHUT_RDWR)

            upstream = threading.Thread(
                target=forward, args=[client, server, self._to_server], daemon=True
            )
            upstream.start()
            forward(server, client, self._to_client)
            upstream.join()


def _pass_on(source: socket.socket, sink: socket.socket, faults: Faults) -> bool:
    """Copies until the source ends or the cut is due, and says whether it was the cut."""
    left = faults.cut_after
    with contextlib.suppress(OSError):
        while left != 0 and (data := source.recv(min(faults.chunk, left or faults.chunk))):
            time.sleep(faults.delay)
            sink.sendall(data.replace(*faults.replace) if faults.replace else data)
            if left is not None:
                left -= len(data)
    return left == 0
