"""The tables of the README and docs/performance.md. Every ratio in them is `Series.over`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.catalog import REQUESTS, ROWS
from bench.results import Metric, Result
from bench.tables import markdown

Results = Mapping[str, Result]
"""By the row's name."""


@dataclass(frozen=True)
class Ratio:
    """Stock's cost over a contender's, which is the row's last unless it is named."""

    row: str
    metric: Metric
    contender: str | None = None

    def value(self, results: Results) -> float | None:
        if self.row not in results:
            return None
        series = results[self.row].series
        other = series.get(self.contender or list(series)[-1])
        return series["stock"].over(other, self.metric).median if other else None

    def text(self, results: Results) -> str:
        return "" if (ratio := self.value(results)) is None else times(ratio)


@dataclass(frozen=True)
class StockCost:
    """What gives a line's ratios their scale."""

    row: str
    metric: Metric
    factor: float
    unit: str

    def text(self, results: Results) -> str:
        if self.row not in results:
            return ""
        cost = results[self.row].series["stock"].figure(self.metric).median
        return f"{cost * self.factor:.0f} {self.unit}"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    lines: Mapping[str, Sequence[Ratio | StockCost | None]]

    def markdown(self, results: Results) -> str:
        grid = [self.columns, ["---", *["---:"] * (len(self.columns) - 1)]]
        for label, cells in self.lines.items():
            grid.append([label, *(cell.text(results) if cell else "" for cell in cells)])
        return markdown(grid)


def times(ratio: float) -> str:
    """A small loss must not be rounded to a tie."""
    return f"{ratio:.{1 if ratio >= 1 else 2}f}×"


APPLICATIONS = {
    "Django, psycopg 3": "applications/django-psycopg3",
    "Django, psycopg2": "applications/django-psycopg2",
    "Laravel": "applications/laravel",
    "Doctrine DBAL": "applications/doctrine",
    "pg_query_params": "applications/pg_query_params",
    "psqlODBC": "applications/psqlodbc",
}
CONTENDERS = {
    "oxipq, settings on": "on",
    "oxipq, defaults": "off",
    "Persistent mode": "persistent",
    "Local PgBouncer": "local PgBouncer",
    "Far PgBouncer": "far PgBouncer",
}
# Each has a row on the real server, and one on the replay server.
WORKLOADS = {
    "Round trips": "round-trip",
    "Pipeline, 1,000 deep": "pipeline-1000",
    "Narrow rows": "rows-narrow",
    "Wide rows": "rows-wide",
    "One huge value": "rows-huge-value",
    "Single-row mode": "single-row",
    "COPY out, small rows": "copy-out-100B",
    "COPY in, small rows": "copy-in-100B",
}
RECONNECTS = {"Reconnect, SCRAM": "connect/scram", "Reconnect, verify-full": "connect/tls"}
ON_THE_REAL_SERVER = {label: f"real/{title}" for label, title in WORKLOADS.items()} | RECONNECTS
HEADLINES = ["Round trips", "Wide rows", "COPY in, small rows", "Reconnect, verify-full"]
OPT_IN = {
    "psycopg 3 transactions, 2 ms away, `OXIPQ_PIPELINE_BEGIN=1`": "begin/2ms/psycopg3",
    "pgbench, one local client, `OXIPQ_BUSY_POLL=100us`": "poll/near/round-trips-1",
    "The same with eight clients": "poll/near/round-trips-8",
}
KEPT = {
    "100,000 small results": "footprint/kept-results",
    "1,000 idle connections, after 1 MB each": "footprint/idle-connections",
    "Five idle connections, after 30 MB each": "footprint/pooled-connections",
}


def _request(row: str) -> list[Ratio | StockCost]:
    ratios = (Ratio(row, "elapsed", contender) for contender in CONTENDERS.values())
    return [StockCost(row, "elapsed", 1000 / REQUESTS.full, "ms"), *ratios]


def _time(row: str) -> list[Ratio]:
    return [Ratio(row, "elapsed"), Ratio(row, "cpu")]


def _workload(label: str) -> list[Ratio | None]:
    replay = Ratio(f"replay/{WORKLOADS[label]}", "cpu") if label in WORKLOADS else None
    return [*_time(ON_THE_REAL_SERVER[label]), replay]


# By the name in a page's markers.
TABLES = {
    "applications": Table(
        ["One request", "Stock", *CONTENDERS],
        {label: _request(row) for label, row in APPLICATIONS.items()},
    ),
    "headlines": Table(
        ["With no setting", "Elapsed", "Client CPU"],
        {label: _time(ON_THE_REAL_SERVER[label]) for label in HEADLINES},
    ),
    "workloads": Table(
        ["Workload", "Elapsed", "Client CPU", "CPU, replay server"],
        {label: _workload(label) for label in ON_THE_REAL_SERVER},
    ),
    "opt-in": Table(
        ["Program", "Elapsed", "Client CPU"],
        {label: _time(f"unmodified/{title}") for label, title in OPT_IN.items()},
    ),
    "memory": Table(
        ["Kept", "Stock", "oxipq"],
        {
            label: [StockCost(row, "kept_kb", 1 / 1024, "MB"), Ratio(row, "kept_kb")]
            for label, row in KEPT.items()
        },
    ),
}
NAMED = {
    cell.row for table in TABLES.values() for line in table.lines.values() for cell in line if cell
}
DOCUMENTED = [row for row in ROWS if row.name in NAMED]
