"""Judges a result by its row's target."""

from collections.abc import Iterator

from bench.catalog import GROWTH
from bench.model import Side, Target
from bench.results import Figure, Metric, Result

NAMES: dict[Metric, str] = {
    "cpu": "CPU",
    "elapsed": "elapsed",
    "peak_kb": "peak",
    "kept_kb": "kept",
}
GROWING: tuple[Metric, ...] = ("cpu", "elapsed", "peak_kb")


def floors(target: Target) -> dict[Metric, float]:
    least: dict[Metric, float] = {"cpu": target.cpu, "elapsed": target.elapsed}
    least |= {"peak_kb": target.peak, "kept_kb": target.kept}
    return {metric: floor for metric, floor in least.items() if floor}


def growth_per_unit(result: Result, side: Side, metric: Metric) -> Figure:
    total = result.series[f"{side} {GROWTH}x"].over(result.series[f"{side} 1x"], metric)
    return Figure(total.median / GROWTH, total.spread)


def shortfalls(result: Result) -> Iterator[str]:
    if not (target := result.row.target):
        return
    stock, *_, ours = result.series.values()
    for metric, floor in floors(target).items():
        if (ratio := result.ratio(metric).median) < floor:
            yield f"{NAMES[metric]} {ratio:.3f} < {floor:g}"
    if target.fewer_calls:
        if stock.calls is None or ours.calls is None:
            yield "system calls not counted"
        elif ours.calls >= stock.calls:
            yield "no fewer system calls"
    if target.most_extra_kept_kb is not None:
        pairs = zip(ours.values("kept_kb"), stock.values("kept_kb"), strict=True)
        if (extra := min(mine - theirs for mine, theirs in pairs)) > target.most_extra_kept_kb:
            yield f"keeps {extra} kB more"
    if target.most_growth is not None:
        for metric in GROWING:
            if (growth := growth_per_unit(result, "ours", metric).median) > target.most_growth:
                yield f"{NAMES[metric]} {growth:.2f} > {target.most_growth:g}"
