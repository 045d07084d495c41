"""PgBouncer in front of a test's server."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from cluster import SUPERUSER, as_server, format_conninfo, free_port
from support.listener import wait_until_listening
from support.tls import PASSWORD


@contextlib.contextmanager
def pgbouncer(executable, server, **settings):
    """Gives the conninfo of an empty database, under a name that only PgBouncer knows."""
    server.fresh_database()
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="oxipq-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        (directory / "users.txt").write_text(f'"{SUPERUSER}" "{PASSWORD}"\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\npooled = host=127.0.0.1 port={server.port} dbname=fresh\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {directory}/users.txt\n"
            + "".join(f"{key} = {value}\n" for key, value in settings.items())
        )
        with subprocess.Popen(as_server(executable, directory / "pgbouncer.ini")) as process:
            try:
                wait_until_listening(process, port)
                address = {"host": "127.0.0.1", "port": port, "dbname": "pooled"}
                yield format_conninfo({**address, "user": SUPERUSER, "password": PASSWORD})
            finally:
                process.kill()
