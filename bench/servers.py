"""The replay servers and the real one, each started when a row first needs it."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.builds import Builds
from bench.catalog import BANK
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
DELAY_MICROSECONDS = 2000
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
        self._has_bank = False

    def address(self, row: Row) -> Address:
        enter = []
        directory = self._scratch
        if row.login.get("dbname") == BANK:
            self._fill_bank()
        if row.route is Route.DELAYED:
            _, port = self._delaying_proxy
        elif row.real:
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

    def move_real_server(self, cpus: Iterable[int]) -> None:
        """The backends of later connections inherit the postmaster's CPUs."""
        postmaster = (self.cluster.data / "postmaster.pid").read_text().split()[0]
        os.sched_setaffinity(int(postmaster), cpus)

    @cached_property
    def cluster(self) -> Cluster:
        settings = {"ssl": "on", "shared_buffers": "128MB"}
        cluster = Cluster(self._stock, settings=settings, hba=HBA, files=self._tls_files)
        self._stack.enter_context(cluster)
        cluster.sql("CREATE ROLE scram LOGIN PASSWORD 'scram'")
        return cluster

    def _fill_bank(self) -> None:
        if not self._has_bank:
            conninfo = self.cluster.fresh_database(BANK)
            command = [str(self._stock.tool("pgbench")), "--initialize", "-IdtGvp", conninfo]
            subprocess.run(command, env={"HOME": "/nonexistent"}, capture_output=True, check=True)
            self._has_bank = True

    @cached_property
    def _delaying_proxy(self) -> tuple[int, int]:
        return self._start([], [self._builds.delay, self.cluster.port, DELAY_MICROSECONDS])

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
        directory.mkdir(exist_ok=True)
        for name, contents in self._tls_files.items():
            (directory / name).write_bytes(contents)
        return self._start(under, [self._builds.replay, directory])

    def _start(self, under: Sequence[str], server: Sequence[object]) -> tuple[int, int]:
        """Returns its process id and the port that it prints."""
        command = [*under, "setpriv", "--pdeathsig=KILL", *map(str, server)]
        process = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(process.kill)
        if not (port := process.stdout and process.stdout.readline()):
            raise FailedRunError(f"{' '.join(command)} did not start")
        return process.pid, int(port)
