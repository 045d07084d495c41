"""Connection poolers in front of a test's server."""

import contextlib
import signal
import subprocess
import tempfile
from pathlib import Path

from cluster import SUPERUSER, as_server, format_conninfo, free_port, give_to_server
from support.listener import wait_until_listening
from support.project import require_command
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


@contextlib.contextmanager
def pgpool(server, standby=None, *, executable=None, **settings):
    """Gives the conninfo of the database `postgres`, which a standby has too.

    The servers must trust the superuser. Pgpool-II sends a standby every read that it may.
    """
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="oxipq-") as name:
        directory = Path(name)
        usual = {
            "backend_clustering_mode": "streaming_replication",
            "listen_addresses": "127.0.0.1",
            "port": port,
            "pcp_listen_addresses": "",
            "socket_dir": directory,
            "unix_socket_directories": directory,  # The name of socket_dir since 4.4.
            "pcp_socket_dir": directory,
            "wd_ipc_socket_dir": directory,
            "logdir": directory,
            "memqcache_oiddir": directory,
            "pid_file_name": directory / "pid",
            "pool_passwd": "",
            "num_init_children": 4,
            "sr_check_user": SUPERUSER,
            "sr_check_period": 0,
        }
        for number, backend in enumerate([server, standby] if standby else [server]):
            usual[f"backend_hostname{number}"] = "127.0.0.1"
            usual[f"backend_port{number}"] = backend.port
            usual[f"backend_weight{number}"] = int(backend is (standby or server))
        (directory / "pgpool.conf").write_text(
            "".join(f"{key} = '{value}'\n" for key, value in (usual | settings).items())
        )
        (directory / "pcp.conf").touch()
        give_to_server(directory)
        files = ["-f", directory / "pgpool.conf", "-F", directory / "pcp.conf"]
        files += ["-k", directory / "no-key"]
        command = as_server(executable or require_command("pgpool"), "--dont-detach", *files)
        with subprocess.Popen(command, cwd=directory) as process:
            try:
                wait_until_listening(process, port)
                yield server.conninfo(port=port)
            finally:
                # SIGKILL would leave its children and its shared memory behind.
                process.send_signal(signal.SIGQUIT)
