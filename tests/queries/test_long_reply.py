"""A long reply from a peer that can send little before the client reads."""

import socket

import pytest

from support.compiler import scenarios
from support.proxy import Faults, Proxy


class SmallBufferProxy(Proxy):
    """Like PgBouncer with `tcp_socket_buffer=16384`."""

    def serve(self, client):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)
        super().serve(client)


@pytest.mark.parametrize("scenario", scenarios("queries/long_reply"))
def test_a_long_reply_through_a_small_buffer_is_whole_and_never_sleeps(program, server, scenario):
    with SmallBufferProxy(server.port, to_client=Faults(chunk=4096)) as proxy:
        program("queries/long_reply").compare(scenario, conninfo=proxy.conninfo())
