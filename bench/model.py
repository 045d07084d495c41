"""What a row of the benchmark is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

Side = Literal["stock", "ours"]


class Client(Enum):
    WORKLOADS = auto()
    LOAD = auto()
    PEER = auto()
    PSYCOPG = auto()
    PHP = auto()
    DJANGO = auto()
    LARAVEL = auto()
    DOCTRINE = auto()
    PG_QUERY_PARAMS = auto()
    ODBC = auto()
    PGBENCH = auto()
    PGBENCH_EXTENDED = auto()
    PG_DUMP = auto()
    PG_RESTORE = auto()
    PG_BASEBACKUP = auto()


class Route(Enum):
    UNIX = "unix"
    TCP = "tcp"
    TLS = "tls"
    MTU_1500 = "mtu1500"
    DELAYED = "2ms"
    ONE_MS = "1ms"
    FAR_POOLER = "far-pgbouncer"
    """PgBouncer is beside the server, and both are 1 ms away."""
    LOCAL_POOLER = "local-pgbouncer"
    """PgBouncer is beside the client, which needs no TLS, and 1 ms from the server."""
    POOLER_16K = "pgbouncer-16K"
    WMEM_64K = "wmem-64K"
    WMEM_256K = "wmem-256K"


@dataclass(frozen=True)
class Amount:
    """An argument that follows the scale."""

    full: int

    def at(self, scale: float) -> int:
        # Even, because COPY rows come in pairs.
        return 2 * max(1, round(self.full * scale / 2))


Work = tuple[str | int | Amount, ...]


def words(work: Work, scale: float) -> list[str]:
    return [str(word.at(scale) if isinstance(word, Amount) else word) for word in work]


@dataclass(frozen=True)
class Contender:
    name: str
    library: Side | None
    work: Work
    client: Client = Client.WORKLOADS
    env: Mapping[str, str] = field(default_factory=dict)
    group: int = 0
    """The contenders of one group must do the same work."""
    route: Route | None = None
    """In place of the row's."""


@dataclass(frozen=True)
class Target:
    """The least ratios of the first contender to the last. Zero asks nothing."""

    cpu: float = 0
    elapsed: float = 0
    peak: float = 0
    kept: float = 0
    fewer_calls: bool = False
    most_extra_kept_kb: int | None = None
    most_growth: float | None = None


@dataclass(frozen=True)
class Row:
    section: str
    title: str
    contenders: tuple[Contender, ...]
    target: Target | None = None
    real: bool = False
    route: Route = Route.TCP
    scale: float = 1
    login: Mapping[str, str] = field(default_factory=dict)
    rehearsed: bool = False
    """Each timed run follows an untimed one, which leaves it as much recently used memory."""
    shares_cpus: bool = False
    """The client and the real server may each use both CPUs, and so compete for them."""
    counts_calls: bool = True

    @property
    def name(self) -> str:
        return f"{self.section}/{self.title}"


class FailedRunError(Exception):
    """A run that does not count: it failed, loaded the wrong library, or did other work."""
