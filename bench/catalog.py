"""Every row, with its sizes and its target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from bench.model import Amount, Client, Contender, Route, Row, Side, Target, Work
from bench.shop import SETTINGS, SHOP

KB, MB = 1024, 1024 * 1024
SIDES: tuple[Side, ...] = ("stock", "ours")
GROWTH = 10
# The database that has pgbench's tables.
BANK = "bank"


@dataclass(frozen=True)
class Basic:
    title: str
    work: Work
    cpu: float
    real_scale: float
    """A real server is that much slower."""
    peak: float = 0
    is_bulk: bool = True


BASICS = [
    Basic("round-trip", ("round_trip", Amount(10_000)), 0.95, 0.25, is_bulk=False),
    Basic("pipeline-20", ("pipeline", Amount(200_000), 20), 1.1, 0.05, is_bulk=False),
    Basic("pipeline-1000", ("pipeline", Amount(1_000_000), 1000), 2.2, 0.015),
    Basic("pipeline-deep", ("pipeline", Amount(400_000), Amount(400_000)), 2.3, 0.04),
    Basic("pipeline-flushing", ("pipeline_flushing", Amount(60_000), 20), 0.95, 0.1, is_bulk=False),
    Basic("rows-narrow", ("rows", Amount(500_000), 8, 6, 4), 1.5, 0.2, peak=0.9),
    Basic("rows-wide", ("rows", Amount(25_000), 4, 1000, 4), 1.7, 0.4, peak=1.1),
    Basic("rows-small", ("rows", 100, 8, 12, Amount(8000)), 1.05, 0.1, is_bulk=False),
    Basic("rows-huge-value", ("rows", 1, 1, Amount(64 * MB), 4), 1.2, 0.25, peak=1.8),
    Basic("single-row", ("single_row", Amount(2_000_000), 8, 6), 1.8, 0.15),
    Basic("copy-out-100B", ("copy_out", Amount(4_000_000), 100, 100), 1.3, 0.1),
    Basic("copy-out-1K-10K", ("copy_out", Amount(100_000), KB, 10 * KB), 0.95, 0.2),
    Basic("copy-out-1K-1M", ("copy_out", Amount(2000), KB, MB), 0.95, 0.15),
    Basic("copy-out-1M", ("copy_out", Amount(1000), MB, MB), 1.0, 0.15),
    Basic("copy-in-100B", ("copy_in", Amount(4_000_000), 100, 100), 2.2, 0.08),
    Basic("copy-in-1K-10K", ("copy_in", Amount(100_000), KB, 10 * KB), 1.8, 0.08),
    Basic("copy-in-1K-1M", ("copy_in", Amount(2000), KB, MB), 1.05, 0.04),
    Basic("copy-in-1M", ("copy_in", Amount(1000), MB, MB), 0.95, 0.04),
    Basic("big-parameter", ("big_parameter", Amount(64 * MB), 8), 1.15, 0.25, peak=1.8),
]
# The least CPU ratios on a real server.
REAL_FLOORS = {"rows-narrow": 1.2, "rows-wide": 1.4, "copy-out-100B": 0.85}
# No row may buy its CPU ratio with elapsed time, or by holding on to memory.
NO_TRADE = Target(elapsed=0.9, most_extra_kept_kb=8 * KB)
# As fast as stock, within the noise.
AS_FAST = 0.95
COPY_ROUTES = (Route.UNIX, Route.TCP, Route.TLS, Route.MTU_1500)
COPY_SHAPES: dict[str, Work] = {
    "100B": (Amount(400_000), 100, 100),
    "1K-10K": (Amount(10_000), KB, 10 * KB),
    "1K-1M": (Amount(160), KB, MB),
    "1M": (Amount(80), MB, MB),
}


def both(work: Work, client: Client = Client.WORKLOADS) -> tuple[Contender, ...]:
    return tuple(Contender(side, side, work, client) for side in SIDES)


REQUESTS = Amount(20)
# Each with the least elapsed ratio that the settings must give.
APPLICATIONS = [
    ("django-psycopg3", Client.DJANGO, {}, 2.0),
    ("django-psycopg2", Client.DJANGO, {"DJANGO_DRIVER": "psycopg2"}, 2.0),
    ("laravel", Client.LARAVEL, {}, 3.5),
    ("doctrine", Client.DOCTRINE, {}, 2.5),
    ("pg_query_params", Client.PG_QUERY_PARAMS, {}, 2.5),
    ("psqlodbc", Client.ODBC, {}, 1.8),
]


def applications() -> Iterator[Row]:
    """Requests to a server 1 ms away: on stock, with its usual remedies, and on ours."""
    for title, client, env, floor in APPLICATIONS:
        stock = Contender("stock", "stock", (REQUESTS,), client, env)
        persistent = replace(stock, name="persistent", env=env | {"PERSISTENT": "1"})
        contenders = (
            stock,
            replace(stock, name="far PgBouncer", route=Route.FAR_POOLER),
            replace(stock, name="local PgBouncer", route=Route.LOCAL_POOLER),
            # That program keeps its connection anyway.
            *([] if client is Client.ODBC else [persistent]),
            replace(stock, name="off", library="ours"),
            replace(stock, name="on", library="ours", env=env | SETTINGS),
        )
        yield Row(
            "applications",
            title,
            contenders,
            Target(elapsed=floor),
            real=True,
            route=Route.ONE_MS,
            login={"dbname": SHOP, "user": "scram", "password": "scram", "sslmode": "prefer"},
            counts_calls=False,
        )


def replay() -> Iterator[Row]:
    for basic in BASICS:
        target = replace(NO_TRADE, cpu=basic.cpu, peak=basic.peak)
        yield Row("replay", basic.title, both(basic.work), target)
    yield Row("replay", "escape", both(("escape", 64 * KB, Amount(1000))), replace(NO_TRADE, cpu=3))
    yield Row("replay", "escape-4M", both(("escape", 4 * MB, Amount(16))), replace(NO_TRADE, cpu=1))


def real() -> Iterator[Row]:
    for basic in BASICS:
        cpu = REAL_FLOORS.get(basic.title)
        target = None if cpu is None else replace(NO_TRADE, cpu=cpu)
        yield Row("real", basic.title, both(basic.work), target, real=True, scale=basic.real_scale)


def awkward() -> Iterator[Row]:
    """Peers, hosts and sizes on which a tuned library easily loses to a plain one."""

    def row(title: str, work: Work, route: Route = Route.TCP, *, real: bool = True) -> Row:
        return Row("awkward", title, both(work), NO_TRADE, real=real, route=route)

    result = (Amount(10_000), 4, 1000, 2)
    for route in Route.POOLER_16K, Route.WMEM_64K, Route.WMEM_256K:
        yield row(f"{route.value}/rows", ("rows", *result), route)
        yield row(f"{route.value}/copy-out", ("copy_out", Amount(20_000), KB, 10 * KB), route)
    yield row("timer-slack-50ms", ("rows_with_timer_slack", *result))
    for size in 1, 2, 3, 4, 8, 16:
        yield row(f"repeated-{size}M", ("rows", 270 * size, 4, 1000, Amount(96 // size)))
    yield row("repeated-4M-pinned", ("rows_on_pinned_heap", 1000, 4, 1000, Amount(100)), real=False)
    for first, second in (20, 20), (24, 24), (30, 30), (40, 33), (60, 60):
        work = ("copy_in", Amount(800_000 // first), 1000 * first, 1000 * second)
        yield row(f"copy-in-{first}K-{second}K", work, real=False)


def connect() -> Iterator[Row]:
    for title, times, cpu, login in [
        ("default", 60, 1, {"sslmode": "prefer", "gssencmode": "prefer"}),
        ("scram", 40, 10, {"user": "scram", "password": "scram"}),
        ("tls", 20, 5, {"sslmode": "verify-full", "sslrootcert": "roots.pem"}),
    ]:
        contenders = both(("reconnect", Amount(times)))
        yield Row("connect", title, contenders, replace(NO_TRADE, cpu=cpu), real=True, login=login)
        if title != "default":
            uncached = tuple(replace(each, env={"OXIPQ_CACHES": "0"}) for each in contenders)
            yield Row("connect", f"{title}-uncached", uncached, real=True, login=login)


def tls() -> Iterator[Row]:
    for basic in BASICS:
        target = Target(cpu=1, fewer_calls=basic.is_bulk)
        yield Row("tls", basic.title, both(basic.work), target, route=Route.TLS, scale=0.15)


def footprint() -> Iterator[Row]:
    results: Work = ("kept_results", Amount(100_000), 100)
    idle: Work = ("idle_connections", Amount(1000), KB, KB)
    pooled: Work = ("idle_connections", 5, 1, Amount(30_000_000))
    yield Row("footprint", "kept-results", both(results), Target(kept=1))
    yield Row("footprint", "idle-connections", both(idle), Target(kept=1))
    yield Row("footprint", "pooled-connections", both(pooled), Target(kept=1), real=True)
    yield Row("footprint", "loading", both((), Client.LOAD), Target(elapsed=1))


def growth() -> Iterator[Row]:
    """The cost per query, row or byte must not grow with the size.

    A hypervisor may take back memory that has lain free, and touching it again is slow. Only the
    large size would pay for that, so each timed run follows an untimed one.
    """

    def works(times: int) -> dict[str, Work]:
        return {
            "pipeline-depth": ("pipeline", Amount(30_000 * times), Amount(30_000 * times)),
            "rows": ("rows", Amount(150_000 * times), 8, 6, 1),
            "value-size": ("rows", 1, 1, Amount(7 * MB * times), 1),
        }

    for title in works(1):
        contenders = tuple(
            Contender(f"{side} {times}x", side, works(times)[title], group=times)
            for side, times in product(SIDES, (1, GROWTH))
        )
        yield Row("growth", title, contenders, Target(most_growth=1.3), rehearsed=True)


def calls() -> Iterator[Row]:
    for title, workload, size, times in [
        ("PQescapeLiteral", "escape_literal", 16, 500_000),
        ("PQescapeIdentifier", "escape_identifier", 16, 500_000),
        ("PQescapeStringConn", "escape_string", 16, 500_000),
        ("PQescapeByteaConn", "escape_bytea", 16, 500_000),
        ("PQunescapeBytea", "unescape_bytea", 16, 500_000),
        ("PQmblen", "character_lengths", 100, 50_000),
        ("PQdsplen", "character_widths", 100, 50_000),
        ("printfPQExpBuffer", "buffer_printf", 16, 200_000),
        ("PQfnumber", "column_numbers", 100, 1000),
    ]:
        yield Row("calls", title, both((workload, size, Amount(times))), Target(cpu=AS_FAST))
    for title, workload, size, times, cpu in [
        ("PQresultErrorField", "error_fields", 100, 100_000, AS_FAST),
        # Ours keeps up with the server, and so reads more often.
        ("notices", "notices", 1000, 10_000, 0.85),
    ]:
        contenders = both((workload, size, Amount(times)))
        yield Row("calls", title, contenders, Target(cpu=cpu), real=True, route=Route.UNIX)


def peer() -> Iterator[Row]:
    titles = ["pipeline-20", "pipeline-1000", "rows-narrow", "rows-wide", "single-row"]
    titles += ["copy-out-100B", "copy-out-1M", "copy-in-100B", "copy-in-1M"]
    for is_real, basic in product((False, True), BASICS):
        if basic.title in titles:
            tokio = Contender("tokio-postgres", None, basic.work, Client.PEER)
            contenders = (tokio, Contender("ours", "ours", basic.work))
            scale = basic.real_scale if is_real else 0.2
            title = _on(is_real, basic.title)
            yield Row("peer", title, contenders, Target(cpu=1), real=is_real, scale=scale)


def sync() -> Iterator[Row]:
    """A sync after every query. A preloaded function makes pgbench call PQpipelineSync.

    The web rows are an event loop with 32 requests in flight on one connection. A request is one
    lookup, twenty lookups, a scan of 12 rows, or five updates.
    """
    for is_real, (title, client, workload, count) in product(
        (False, True),
        [
            ("pgbench", Client.PGBENCH, "pgbench", 1000),
            ("web-single", Client.WORKLOADS, "web_single", 20_000),
            ("web-twenty", Client.WORKLOADS, "web_twenty", 1000),
            ("web-scan", Client.WORKLOADS, "web_scan", 12_000),
            ("web-updates", Client.WORKLOADS, "web_updates", 2400),
        ],
    ):
        contenders = tuple(
            Contender(f"{side}, {function}", side, (workload, Amount(count), flushing), client)
            for side in SIDES
            for function, flushing in [("PQpipelineSync", 1), ("PQsendPipelineSync", 0)]
        )
        scale = 0.25 if is_real else 1
        yield Row("sync", _on(is_real, title), contenders, real=is_real, scale=scale)


def copy() -> Iterator[Row]:
    """Rows of one size, or of two that alternate.

    `mtu1500` is TCP in a network namespace whose loopback has that MTU.
    """
    for direction, shape, route in product(("out", "in"), COPY_SHAPES, COPY_ROUTES):
        contenders = both((f"copy_{direction}", *COPY_SHAPES[shape]))
        title = f"{direction}-{shape}/{route.value}"
        yield Row("copy", title, contenders, route=route)
        # The real server does not run in the namespace.
        if route is not Route.MTU_1500:
            yield Row("copy-real", title, contenders, real=True, route=route, scale=0.4)


def thresholds() -> Iterator[Row]:
    """COPY in on our library alone, with other values of its two send settings."""
    settings: dict[str, dict[str, str]] = {
        "default": {},
        "1,400 B": {"OXIPQ_SEND_BUFFER": "1400"},
        **{f"{kb} kB": {"OXIPQ_SEND_BUFFER": str(kb * KB)} for kb in (8, 32, 256)},
        "direct off": {"OXIPQ_DIRECT_SEND": "0"},
    }
    for (shape, sizes), route in product(COPY_SHAPES.items(), COPY_ROUTES):
        work = ("copy_in", *sizes)
        contenders = tuple(Contender(name, "ours", work, env=env) for name, env in settings.items())
        yield Row("thresholds", f"{shape}/{route.value}", contenders, route=route, scale=0.6)


def programs() -> Iterator[Row]:
    table = (Amount(300_000),)
    for title, contenders in {
        "psycopg-fetch": both(("fetch", Amount(1_000_000)), Client.PSYCOPG),
        "psycopg-executemany": both(("executemany", Amount(10_000)), Client.PSYCOPG),
        "pg_dump": both(table, Client.PG_DUMP),
        "pg_basebackup": both(table, Client.PG_BASEBACKUP),
        "pg_restore": both(table, Client.PG_RESTORE),
    }.items():
        yield Row("programs", title, contenders, real=True)


@dataclass(frozen=True)
class Program:
    client: Client
    work: Work
    delayed_scale: float
    """It gets this much of the work when the server is 2 ms away."""
    shares_cpus: bool = False


# pgbench's work is a script, the transactions of each client, and the number of clients.
PROGRAMS = {
    "select-only": Program(Client.PGBENCH_EXTENDED, ("select-only", Amount(4000), 1), 0.03),
    "join": Program(Client.PGBENCH_EXTENDED, ("join", Amount(2500), 1), 0.05),
    "pipeline": Program(Client.PGBENCH_EXTENDED, ("pipeline", Amount(800), 1), 0.15),
    "round-trips-1": Program(Client.PGBENCH_EXTENDED, ("round-trip", Amount(8000), 1), 0.015),
    "round-trips-8": Program(
        Client.PGBENCH_EXTENDED, ("round-trip", Amount(3000), 8), 0.04, shares_cpus=True
    ),
    "pg_dump": Program(Client.PG_DUMP, (Amount(300_000),), 1),
    "psycopg2": Program(Client.PSYCOPG, ("psycopg2_transactions", Amount(1000)), 0.07),
    "psycopg3": Program(Client.PSYCOPG, ("psycopg3_transactions", Amount(1000)), 0.07),
    "php": Program(Client.PHP, (Amount(3000),), 0.04),
}
PLACES = {"near": Route.TCP, "2ms": Route.DELAYED}
OPT_IN = {
    "begin": {"OXIPQ_PIPELINE_BEGIN": "1"},
    "poll": {"OXIPQ_BUSY_POLL": "100us"},
}
# The least elapsed ratio that each setting must give by itself.
OPT_IN_FLOORS = [
    ("begin", "2ms", "psycopg2", 1.35),
    ("begin", "2ms", "psycopg3", 1.35),
    ("poll", "near", "round-trips-1", 1.8),
    ("poll", "near", "round-trips-8", AS_FAST),
    ("poll", "2ms", "round-trips-1", AS_FAST),
]


def unmodified() -> Iterator[Row]:
    """Programs on the real server, with the opt-in settings off, all on, and each alone."""

    def row(setting: str, place: str, name: str, ours: Mapping[str, Mapping[str, str]]) -> Row:
        program = PROGRAMS[name]
        stock = Contender("stock", "stock", program.work, program.client)
        others = (replace(stock, name=key, library="ours", env=env) for key, env in ours.items())
        return Row(
            "unmodified",
            f"{setting}/{place}/{name}",
            (stock, *others),
            real=True,
            route=PLACES[place],
            scale=1 if place == "near" else program.delayed_scale,
            login={} if program.client is Client.PG_DUMP else {"dbname": BANK},
            shares_cpus=program.shares_cpus,
            counts_calls=False,
        )

    everything = {name: value for env in OPT_IN.values() for name, value in env.items()}
    for place, name in product(PLACES, PROGRAMS):
        yield row("all", place, name, {"off": {}, "on": everything})
    for setting, place, name, floor in OPT_IN_FLOORS:
        alone = row(setting, place, name, {"on": OPT_IN[setting]})
        yield replace(alone, target=Target(elapsed=floor))


def _on(is_real: bool, title: str) -> str:
    return f"{'real' if is_real else 'replay'}/{title}"


_SECTIONS = (
    *(applications, replay, connect, real, awkward, tls, footprint, growth),
    *(calls, peer, sync, copy, thresholds, programs, unmodified),
)
ROWS = [row for section in _SECTIONS for row in section()]
