"""The replay servers and the real one, each started when a row first needs it."""

import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.builds import Builds
from bench.model import FailedRunError, Route, Row
from cluster import SUPERUSER, Cluster, format_conninfo
from postgres import Installation
from support.certificates import Identity, rsa_key

SYSTEM_ROOTS = Path("/etc/ssl/certs/ca-certificates.crt")
HBA = """
local all all trust
local replication all trust
host replication all 127.0.0.1/32 trust
host all scram 127.0.0.1/32 scram-sha-256
host all all 127.0.0.1/32 trust
"""
NEW_NAMESPACE = ["unshare", "--map-root-user", "--net"]
WITH_MTU_1500 = ["sh", "-c", 'PATH=$PATH:/sbin && ip link set lo up mtu 1500 && exec "$@"', "-"]


@dataclass(frozen=True)
class Address:
    conninfo: str
    enter: Sequence[str]
    """A command that puts a client in the server's network namespace."""


class Servers:
    def __init__(self, stock: Installation, builds: Builds, scratch: Path, stack: ExitStack):
        self._stock = stock
        self._builds = builds
        self._scratch = scratch
        self._stack = stack

    def address(self, row: Row) -> Address:
        enter = []
        directory = self._scratch
        if row.real:
            port, directory = self.cluster.port, self.cluster.socket_directory
        elif row.route is Route.MTU_1500:
            pid, port = self._replay_in_namespace
            enter = ["nsenter", f"--target={pid}", "--user", "--net", "--preserve-credentials"]
        else:
            _, port = self._replay
        options = {
            "host": directory if row.route is Route.UNIX else "127.0.0.1",
            "port": port,
            "user": SUPERUSER,
            "dbname": "postgres",
            "sslmode": "require" if row.route is Route.TLS else "disable",
        }
        return Address(format_conninfo({**options, **row.login}), enter)

    @cached_property
    def cluster(self) -> Cluster:
        settings = {"ssl": "on", "shared_buffers": "128MB"}
        cluster = Cluster(self._stock, settings=settings, hba=HBA, files=self._tls_files)
        self._stack.enter_context(cluster)
        cluster.sql("CREATE ROLE scram LOGIN PASSWORD 'scram'")
        return cluster

    @cached_property
    def _replay(self) -> tuple[int, int]:
        return self._start_replay(self._scratch)

    @cached_property
    def _replay_in_namespace(self) -> tuple[int, int]:
        return self._start_replay(self._scratch / "namespace", *NEW_NAMESPACE, *WITH_MTU_1500)

    @cached_property
    def _tls_files(self) -> dict[str, bytes]:
        """Also writes roots.pem: our authority after a full CA bundle, as cloud users have."""
        authority = Identity.root("benchmark", rsa_key())
        server = authority.issue("localhost", ["127.0.0.1"], key=rsa_key())
        (self._scratch / "roots.pem").write_bytes(SYSTEM_ROOTS.read_bytes() + authority.pem)
        return {"server.crt": server.pem, "server.key": server.key_file()}

    def _start_replay(self, directory: Path, *under: str) -> tuple[int, int]:
        """Returns its process id and its port."""
        directory.mkdir(exist_ok=True)
        for name, contents in self._tls_files.items():
            (directory / name).write_bytes(contents)
        server = [str(self._builds.replay), str(directory)]
        command = [*under, "setpriv", "--pdeathsig=KILL", *server]
        process = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(process.kill)
        if not (port := process.stdout and process.stdout.readline()):
            raise FailedRunError(f"{' '.join(command)} did not start")
        return process.pid, int(port)
