"""Measurements, their statistics, and the files that keep them between runs."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from bench.model import Row

Metric = Literal["elapsed", "cpu", "peak_kb", "kept_kb"]
# Below this, a ratio of memory would be a ratio of noise.
LEAST_KB = 1024


@dataclass(frozen=True)
class Sample:
    elapsed: float
    cpu: float
    peak_kb: int
    kept_kb: int


@dataclass(frozen=True)
class Figure:
    median: float
    spread: float
    """Half the interquartile range, as a fraction of the median."""

    @classmethod
    def of(cls, values: list[float]) -> Self:
        median = statistics.median(values)
        if len(values) < 2 or median == 0:
            return cls(median, 0)
        low, _, high = statistics.quantiles(values, method="inclusive")
        return cls(median, (high - low) / 2 / abs(median))


@dataclass(frozen=True)
class Series:
    """The runs of one contender."""

    samples: list[Sample]
    calls: int | None

    def values(self, metric: Metric) -> list[float]:
        return [getattr(sample, metric) for sample in self.samples]

    def figure(self, metric: Metric) -> Figure:
        return Figure.of(self.values(metric))

    def over(self, other: "Series", metric: Metric) -> Figure:
        """Ratios are taken round by round, so that a drift in the machine's speed cancels."""
        least = LEAST_KB if metric.endswith("_kb") else 1e-6
        pairs = zip(self.values(metric), other.values(metric), strict=True)
        return Figure.of([max(mine, least) / max(theirs, least) for mine, theirs in pairs])


@dataclass(frozen=True)
class Result:
    row: Row
    series: dict[str, Series]
    setup: str
    """The command and the hardware."""
    build: str
    """A digest of our library."""
    scale: float

    @property
    def runs(self) -> int:
        return len(next(iter(self.series.values())).samples)

    def ratio(self, metric: Metric) -> Figure:
        """The first contender over the last."""
        first, *_, last = self.series.values()
        return first.over(last, metric)


class Store:
    """A JSON file for each row."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def save(self, result: Result) -> None:
        series = {name: asdict(series) for name, series in result.series.items()}
        path = self._path(result.row)
        path.parent.mkdir(parents=True, exist_ok=True)
        facts = {"setup": result.setup, "build": result.build, "scale": result.scale}
        path.write_text(json.dumps({**facts, "series": series}, indent=1))

    def forget(self, row: Row) -> None:
        self._path(row).unlink(missing_ok=True)

    def load(self, rows: Iterable[Row]) -> list[Result]:
        return [self._load(row) for row in rows if self._path(row).exists()]

    def _load(self, row: Row) -> Result:
        saved = json.loads(self._path(row).read_text())
        series = {
            name: Series([Sample(**sample) for sample in runs["samples"]], runs["calls"])
            for name, runs in saved["series"].items()
        }
        return Result(row, series, saved["setup"], saved["build"], saved["scale"])

    def _path(self, row: Row) -> Path:
        return self._directory / f"{row.name}.json"
