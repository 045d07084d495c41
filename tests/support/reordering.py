"""A peer in front of a real server that orders messages as PgCat does.

Start-up passes through unchanged, so only the order tells it from the server. It ignores Flush, and
holds extended messages until a Sync, so that a Query overtakes them.
"""

import contextlib
import socket
import threading

from support import wire
from support.listener import Listener, shut_down
from support.scripted import Client

HELD = "PBDEC"  # Parse, Bind, Describe, Execute and Close
SYNC = "S"
FLUSH = "H"


class ReorderingPeer(Listener):
    """Declines encryption. Unlike PgCat, it passes on a FunctionCall, which overtakes too."""

    def __init__(self, server_port: int) -> None:
        super().__init__()
        self._server_port = server_port

    def serve(self, client: socket.socket) -> None:
        with socket.create_connection(("127.0.0.1", self._server_port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_pass_replies, args=[server, client], daemon=True)
            replies.start()
            try:
                _reorder_requests(Client(client), server)
            finally:
                shut_down(server, socket.SHUT_WR)
                replies.join()


def _reorder_requests(client: Client, server: socket.socket) -> None:
    code, rest = client.read_startup()
    server.sendall(wire.int32(len(rest) + 8) + wire.int32(code) + rest)
    held = bytearray()
    while True:
        kind, body = client.read_message()
        message = wire.message(kind, body)
        if kind in HELD:
            held += message
        elif kind == SYNC:
            server.sendall(held + message)
            held.clear()
        elif kind != FLUSH:
            server.sendall(message)


def _pass_replies(server: socket.socket, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := server.recv(65536):
            client.sendall(data)
    shut_down(client)
