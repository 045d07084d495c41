"""A proxy that passes one session on, and meddles with the cancel requests that follow it."""

import socket
import threading
import time

from support.tap import Tap

CANCEL_CODE = (1234 << 16 | 5678).to_bytes(4)
SSL_REQUEST = bytes([0, 0, 0, 8]) + (1234 << 16 | 5679).to_bytes(4)
GSS_REQUEST = bytes([0, 0, 0, 8]) + (1234 << 16 | 5680).to_bytes(4)


class SlowCancels(Tap):
    """Holds each unencrypted cancel request for `delay` seconds. With None, it is lost."""

    def __init__(self, server_port: int, delay: float | None) -> None:
        super().__init__(server_port)
        self._delay = delay
        self.sent_meanwhile: list[bytes] = []
        """What the first session sent while each request was held."""

    def serve(self, client: socket.socket) -> None:
        if client.recv(8, socket.MSG_PEEK | socket.MSG_WAITALL)[4:] != CANCEL_CODE:
            return super().serve(client)
        session = self.recordings[0].sent
        before = len(session)
        if self._delay is None:
            while client.recv(1000):
                pass
        else:
            time.sleep(self._delay)
        self.sent_meanwhile.append(bytes(session[before:]))
        return None if self._delay is None else super().serve(client)


class DowngradingCancels(Tap):
    """Declines to encrypt any connection after the first, as an attacker would."""

    def __init__(self, server_port: int) -> None:
        super().__init__(server_port)
        self._first = threading.Lock()
        self.packets: list[bytes] = []
        """What those connections sent."""

    def serve(self, client: socket.socket) -> None:
        if self._first.acquire(blocking=False):
            return super().serve(client)
        while packet := client.recv(1000):
            self.packets.append(packet)
            client.sendall(b"N")
        return None
