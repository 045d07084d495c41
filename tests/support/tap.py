"""A relay that records what passes between clients and a real server."""

import contextlib
import socket
import threading
from dataclasses import dataclass, field

from support.listener import Listener, shut_down

TLS_HANDSHAKE = 22
_PORTAL = b"oxipq_probe".ljust(63, b"_")
# What tells PostgreSQL from a pooler.
PROBE = b"".join(
    kind + (len(body) + 4).to_bytes(4) + body
    for kind, body in [
        (b"P", b"\0SELECT FROM pg_catalog.pg_cursors" + bytes(3)),
        (b"B", _PORTAL + b"a" + bytes(8)),
        (b"C", b"P" + _PORTAL + b"b\0"),
        (b"B", bytes(8)),
        (b"E", bytes(5)),
        (b"S", b""),
        (b"C", b"P" + _PORTAL + b"b\0"),
        (b"Q", b"\0"),
        (b"S", b""),
    ]
)


@dataclass
class Recording:
    """One connection."""

    sent: bytearray = field(default_factory=bytearray)
    received: bytearray = field(default_factory=bytearray)

    def messages(self, kind: str) -> list[bytes]:
        """The bodies of the client's messages of one kind, if it asked for no encryption."""
        bodies, at = [], int.from_bytes(self.sent[:4])
        while at < len(self.sent):
            end = at + 1 + int.from_bytes(self.sent[at + 1 : at + 5])
            if self.sent[at] == ord(kind):
                bodies.append(bytes(self.sent[at + 5 : end]))
            at = end
        return bodies

    def client_hellos(self) -> list[bytes]:
        """After an SSLRequest. In TLS 1.3, each hello is a round trip."""
        return _handshake_records(self.sent[8:])

    def server_hellos(self) -> list[bytes]:
        return _handshake_records(self.received[1:])


class Tap(Listener):
    """Its recordings are whole once its `with` block has ended."""

    def __init__(self, server_port: int) -> None:
        super().__init__()
        self._server_port = server_port
        self.recordings: list[Recording] = []

    def serve(self, client: socket.socket) -> None:
        recording = Recording()
        self.recordings.append(recording)
        with socket.create_connection(("127.0.0.1", self._server_port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream = threading.Thread(target=_relay, args=[client, server, recording.sent])
            upstream.start()
            _relay(server, client, recording.received)
            upstream.join()


def _relay(source: socket.socket, sink: socket.socket, copy: bytearray) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            copy += data
            sink.sendall(data)
    shut_down(sink, socket.SHUT_WR)


def _handshake_records(stream: bytearray) -> list[bytes]:
    records = []
    while stream:
        end = 5 + int.from_bytes(stream[3:5])
        if stream[0] == TLS_HANDSHAKE:
            records.append(bytes(stream[5:end]))
        stream = stream[end:]
    return records
