"""Usage: with_server.py COMMAND...

Runs a command with DSN naming a throwaway PostgreSQL, unless DSN names a server already.
"""

import os
import signal
import subprocess
import sys

from cluster import Cluster
from postgres import HOW_TO_GET_18, debian_postgres, postgres_18


def run_with_server(command: list[str]) -> int:
    if os.environ.get("DSN"):
        return subprocess.call(command)
    installation = postgres_18() or debian_postgres()
    if installation is None:
        raise SystemExit(f"No PostgreSQL found: run scripts/setup, or set DSN, or {HOW_TO_GET_18}")
    with Cluster(installation) as cluster:
        print(f"Started PostgreSQL {installation.major} on 127.0.0.1:{cluster.port}", flush=True)
        # The user's PG* variables are meant for other servers.
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return subprocess.call(command, env={**env, "DSN": cluster.conninfo()})


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(run_with_server(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
