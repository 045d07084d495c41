"""A standby for a test's primary, and the ways in which a primary fails."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from cluster import Cluster
from support.waiting import wait_until


@contextlib.contextmanager
def standby_of(primary: Cluster, new_cluster: Callable[..., Cluster]) -> Iterator[Cluster]:
    backup = primary.socket_directory / "backup"
    command = [str(primary.installation.tool("pg_basebackup")), "-d", primary.conninfo()]
    subprocess.run([*command, "-D", backup, "-R", "-c", "fast", "--no-sync"], check=True)
    with new_cluster(primary.installation, template=backup) as standby:
        yield standby


def promote(standby: Cluster) -> None:
    assert standby.sql("SELECT pg_promote()") == "t"


def set_read_only(server: Cluster, value: str = "on") -> None:
    """Demotes the server, or with "off" undoes that. Returns once every backend has been told."""
    server.sql(
        f"ALTER SYSTEM SET default_transaction_read_only = {value}", "SELECT pg_reload_conf()"
    )
    wait_until(lambda: server.sql("SHOW default_transaction_read_only") == value, "the reload")


@contextlib.contextmanager
def frozen(server: Cluster) -> Iterator[None]:
    """Stops all its processes. The kernel still accepts connections, which get no answer."""
    pids = [server.pid]
    os.kill(server.pid, signal.SIGSTOP)
    try:
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if f"\nPPid:\t{pids[0]}\n" in status.read_text():
                    pids.append(int(status.parent.name))
                    os.kill(pids[-1], signal.SIGSTOP)
        yield
    finally:
        for pid in reversed(pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
