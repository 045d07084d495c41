"""A server that follows a script, for faults that a real one will not produce."""

import socket
from collections.abc import Callable

from support import wire
from support.listener import Listener, reset_on_close


class Client:
    """The script's view of one connection. Returning from the script closes it."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send(self, *messages: bytes) -> None:
        self.socket.sendall(b"".join(messages))

    def read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            part = self.socket.recv(count - len(data))
            if not part:
                raise ConnectionAbortedError("the client hung up")
            data += part
        return data

    def read_packet(self) -> tuple[int, bytes]:
        """One untyped packet: its protocol version or request code, and the rest."""
        body = self._read_body()
        return int.from_bytes(body[:4]), body[4:]

    def read_startup(self) -> tuple[int, bytes]:
        """Like read_packet(), but first declines any requests for encryption."""
        while (packet := self.read_packet())[0] in (wire.SSL_REQUEST, wire.GSS_REQUEST):
            self.send(b"N")
        return packet

    def let_in(self, **parameters: str) -> None:
        self.read_startup()
        self.send(wire.greeting(**parameters))

    def read_message(self) -> tuple[str, bytes]:
        return self.read(1).decode("latin-1"), self._read_body()

    def read_until(self, kind: str) -> bytes:
        """Skips to the next message of this kind, and returns its body."""
        while (message := self.read_message())[0] != kind:
            pass
        return message[1]

    def wait_for_hangup(self) -> None:
        while self.socket.recv(65536):
            pass

    def reset(self) -> None:
        reset_on_close(self.socket)
        self.socket.close()

    def _read_body(self) -> bytes:
        return self.read(int.from_bytes(self.read(4)) - 4)


class ScriptedServer(Listener):
    """Runs `script` for each connection."""

    def __init__(self, script: Callable[[Client], None]) -> None:
        super().__init__()
        self._script = script

    def serve(self, client: socket.socket) -> None:
        self._script(Client(client))
