"""Measures a row: its contenders take turns, and must all do the same work."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from bench.counters import Counter
from bench.model import Contender, FailedRunError, Row
from bench.results import Sample, Series
from bench.runner import SELF_REPORTING, Runner

FEWEST_RUNS, MOST_RUNS = 3, 21
# An untimed run of this size hashes every byte of the values received, and on the replay server
# of the large ones sent.
VERIFYING_SCALE = 0.05
# Sections with targets get more of the time, since noise there fails a check.
WEIGHTS = {"replay": 7, "connect": 3, "tls": 2.5, "footprint": 3, "growth": 6, "programs": 6}
WEIGHTS |= {"real": 2, "sync": 2, "thresholds": 2, "peer": 1.5, "calls": 1.5, "unmodified": 4}
WEIGHTS |= {"awkward": 2.5, "applications": 20}
# The most for one row, which keeps its section under three minutes.
MOST_SECONDS = {"unmodified": 5, "applications": 28}


@dataclass(frozen=True)
class Plan:
    scale: float
    counter: Counter | None
    runs: int | None
    """None is as many as there is time for."""


def share_of(rows_left: Sequence[Row], seconds_left: float) -> float:
    """The seconds that the first of the rows may take."""
    weights = [WEIGHTS.get(row.section, 1) for row in rows_left]
    share = seconds_left * weights[0] / sum(weights)
    return min(share, MOST_SECONDS.get(rows_left[0].section, share))


def measure(runner: Runner, row: Row, plan: Plan, seconds: float) -> dict[str, Series]:
    deadline = time.monotonic() + seconds
    scale = plan.scale * row.scale
    if all(contender.client in SELF_REPORTING for contender in row.contenders):
        _round(runner, row, row.contenders, scale * VERIFYING_SCALE, verify=True)
    counter = plan.counter if row.counts_calls else None
    calls = {
        contender.name: runner.count(row, contender, scale, counter) if counter else None
        for contender in row.contenders
    }
    rounds = [
        _round(runner, row, row.contenders[:: -1 if number % 2 else 1], scale)
        for number in (range(plan.runs) if plan.runs else _numbers_until(deadline))
    ]
    return {name: Series([samples[name] for samples in rounds], calls[name]) for name in calls}


def _numbers_until(deadline: float) -> Iterator[int]:
    start = time.monotonic()
    for done in count(1):
        yield done - 1
        now = time.monotonic()
        if done == MOST_RUNS or (done >= FEWEST_RUNS and now + (now - start) / done > deadline):
            return


def _round(
    runner: Runner, row: Row, order: Sequence[Contender], scale: float, *, verify: bool = False
) -> dict[str, Sample]:
    samples: dict[str, Sample] = {}
    work_of_group: dict[int, str] = {}
    for contender in order:
        try:
            if row.rehearsed:
                runner.run(row, contender, scale)
            outcome = runner.run(row, contender, scale, verify=verify)
        except FailedRunError as error:
            raise FailedRunError(f"{contender.name}: {error}") from None
        if work_of_group.setdefault(contender.group, outcome.work) != outcome.work:
            raise FailedRunError(f"{contender.name} sent or received other data than the rest")
        samples[contender.name] = outcome.sample
    return samples
