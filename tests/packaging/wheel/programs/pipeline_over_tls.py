"""A pipeline over TLS, with Python's own OpenSSL at work on the same server before and after."""

import socket
import ssl
import struct
import sys

port, conninfo = sys.argv[1:]
SSL_REQUEST = struct.pack("!ii", 8, 80877103)


def handshake():
    context = ssl.create_default_context(cafile="root.crt")
    # The tests' certificates lack extensions that Python 3.13 asks for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with socket.create_connection(("127.0.0.1", port)) as plain:
        plain.sendall(SSL_REQUEST)
        assert plain.recv(1) == b"S"
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as secure:
            print("ssl:", secure.version())


handshake()

import psycopg  # noqa: E402

with psycopg.connect(conninfo) as conn:
    with conn.pipeline():
        squares = [conn.execute("SELECT %s::int * %s", [n, n]) for n in range(100)]
    total = sum(cursor.fetchone()[0] for cursor in squares)
    handshake()
    (protocol,) = conn.execute("SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    print(psycopg.pq.__impl__, total, *protocol, conn.info.parameter_status("oxipq_version"))
handshake()
