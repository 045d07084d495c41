"""The README's table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.results import Metric, Result
from bench.tables import markdown


@dataclass(frozen=True)
class Headline:
    workload: str
    real: str
    """The name of its row on the real server."""
    replay: str | None = None


HEADLINES = [
    Headline("A pipeline of 1,000 queries", "real/pipeline-1000", "replay/pipeline-1000"),
    Headline("Many narrow rows", "real/rows-narrow", "replay/rows-narrow"),
    Headline("Many wide rows", "real/rows-wide", "replay/rows-wide"),
    Headline(
        "One huge value, in half the memory", "real/rows-huge-value", "replay/rows-huge-value"
    ),
    Headline("COPY in, 100-byte rows", "real/copy-in-100B", "replay/copy-in-100B"),
    Headline("Reconnecting with SCRAM", "connect/scram"),
    Headline("Reconnecting with `verify-full`", "connect/tls"),
    Headline("psycopg transactions, 2 ms away", "unmodified/begin/2ms/psycopg3"),
    Headline("pgbench, round trips of one client", "unmodified/poll/near/round-trips-1"),
]
COLUMNS = [
    "Workload",
    "Opt-in setting",
    "Elapsed, real server",
    "Client CPU, real server",
    "Client CPU, replay server",
]


def headlines(results: Sequence[Result]) -> str:
    by_name = {result.row.name: result for result in results}

    def times(name: str | None, metric: Metric) -> str:
        if name not in by_name:
            return ""
        ratio = by_name[name].ratio(metric).median
        return f"{ratio:.{1 if ratio >= 1 else 2}f}×"

    def lines() -> Iterator[list[str]]:
        for line in HEADLINES:
            if line.real in by_name:
                settings = by_name[line.real].row.contenders[-1].env
                opt_in = " ".join(f"`{name}={value}`" for name, value in settings.items())
                real = times(line.real, "elapsed"), times(line.real, "cpu")
                yield [line.workload, opt_in, *real, times(line.replay, "cpu")]

    return markdown([COLUMNS, ["---", "---", "---:", "---:", "---:"], *lines()])
