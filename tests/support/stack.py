"""Compares the stack that each call takes with stock's, through capi-tests/memory/stack/."""

from collections.abc import Callable
from pathlib import Path

import pytest

from cluster import Cluster
from support.program import Options, Program, Run
from support.tls import PASSWORD, WITH_OPENSSL, Pki, write_files

MEASURES_THE_STACK = [
    pytest.mark.no_valgrind("it reads the stack below the stack pointer"),
    pytest.mark.usefixtures("release_build"),
]

# Where stock takes under a kilobyte, the paths inside malloc alone vary more than twofold.
NEGLIGIBLE = 1024
NEW_IN_19 = {"PQgetThreadLock"}
TLS = "sslmode=verify-full sslrootcert=root.crt gssencmode=disable"


@pytest.fixture
def release_build(pytestconfig: pytest.Config) -> None:
    if pytestconfig.option.profile != "release":
        pytest.skip("frames have their real size only in the release build")


@pytest.fixture
def connection_files(home: Path, pki: Pki, tls_server: Cluster) -> None:
    client = pki.root.issue("by_cert")
    service = f"[db]\nhost=127.0.0.1\nport={tls_server.port}\nuser=postgres\ndbname=postgres\n"
    contents = {
        ".pg_service.conf": service.encode(),
        ".pgpass": f"*:*:*:*:{PASSWORD}".encode(),
        "root.crt": pki.root.pem,
        "client.crt": client.pem,
        "client.key": client.key_file(),
    }
    write_files(home, contents)


def deepest(run: Run) -> dict[str, int]:
    """The most bytes that each function used."""
    calls = sorted((int(size), name) for name, size in map(str.split, run.stdout.splitlines()))
    return {name: size for size, name in calls}


@pytest.fixture
def compare_stacks(program: Callable[..., Program], connection_files: None) -> Callable[..., None]:
    def compare_stacks(source: str, scenario: str, conninfo: str, **env: object) -> None:
        measuring = program(f"memory/stack/{source}", "memory/stack/measure", flags=WITH_OPENSSL)
        options: Options = {"conninfo": conninfo, "env": {"LD_BIND_NOW": 1, **env}}
        ours = deepest(measuring.on_ours(scenario, **options))
        stock = deepest(measuring.on_stock(scenario, **options))
        stock |= dict.fromkeys(ours.keys() & NEW_IN_19, 0)
        assert ours.keys() == stock.keys()
        report = {name: f"{name}: {ours[name]} bytes, stock {stock[name]}" for name in ours}
        print(*report.values(), sep="\n")
        allowed = {name: size + max(size, NEGLIGIBLE) for name, size in stock.items()}
        too_deep = [report[name] for name in ours if ours[name] > allowed[name]]
        if too_deep:
            pytest.fail("\n".join(too_deep), pytrace=False)

    return compare_stacks
