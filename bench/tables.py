"""Results as Markdown tables, one for each section."""

from collections.abc import Callable, Sequence

from bench.catalog import SIDES
from bench.results import Figure, Metric, Result, Series
from bench.targets import GROWING, NAMES, floors, growth_per_unit, shortfalls

Line = tuple[str, dict[str, str]]
"""The name of a line, and its cells by column. Lines of one name are joined."""


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.1f}"


def _spread(figure: Figure) -> str:
    return f"±{figure.spread:.0%}"


def _ratio(figure: Figure) -> str:
    return f"{figure.median:.2f} {_spread(figure)}"


def _median(series: Series, metric: Metric) -> str:
    """In milliseconds or megabytes."""
    return _number(series.figure(metric).median * (1 / 1024 if metric.endswith("_kb") else 1000))


def _calls(series: Series) -> str:
    return "?" if series.calls is None else f"{series.calls:,}"


def _each(result: Result, metric: Metric) -> str:
    return " → ".join(_median(series, metric) for series in result.series.values())


def _verdict(result: Result) -> dict[str, str]:
    if not (target := result.row.target):
        return {}
    if missed := ", ".join(shortfalls(result)):
        return {"Target": f"**missed**: {missed}"}
    main = next(iter(floors(target).values()), target.most_growth)
    return {"Target": f"{main:g}: met"}


def _pair(result: Result) -> Line:
    return result.row.title, {
        "CPU ms": _each(result, "cpu"),
        "CPU ratio": _ratio(result.ratio("cpu")),
        "Elapsed ms": _each(result, "elapsed"),
        "Elapsed ratio": _ratio(result.ratio("elapsed")),
        "Peak MB": f"{_each(result, 'peak_kb')} {_spread(result.ratio('peak_kb'))}",
        "System calls": " → ".join(map(_calls, result.series.values())),
        **_verdict(result),
    }


def _footprint(result: Result) -> Line:
    return result.row.title, {
        "Kept MB": _each(result, "kept_kb"),
        "Kept ratio": _ratio(result.ratio("kept_kb")),
        "Elapsed ms": _each(result, "elapsed"),
        "Elapsed ratio": _ratio(result.ratio("elapsed")),
        **_verdict(result),
    }


def _calls_alone(result: Result) -> Line:
    cells = {"CPU ms": _each(result, "cpu"), "CPU ratio": _ratio(result.ratio("cpu"))}
    return result.row.title, cells | _verdict(result)


def _growth(result: Result) -> Line:
    cells = {
        f"{side}, {NAMES[metric]}": _ratio(growth_per_unit(result, side, metric))
        for side in SIDES
        for metric in GROWING
    }
    return result.row.title, cells | _verdict(result)


def _sync(result: Result) -> Line:
    def cell(series: Series) -> str:
        cpu = f"{_median(series, 'cpu')} {_spread(series.figure('cpu'))}"
        return f"{cpu} / {_median(series, 'elapsed')} / {_calls(series)}"

    return result.row.title, {name: cell(series) for name, series in result.series.items()}


def _cpu_and_elapsed(first: Series, second: Series) -> str:
    return f"{_ratio(first.over(second, 'cpu'))} / {_ratio(first.over(second, 'elapsed'))}"


def _thresholds(result: Result) -> Line:
    (name, default), *others = result.series.items()
    cells = {f"{name}, ms": f"{_median(default, 'cpu')} / {_median(default, 'elapsed')}"}
    cells |= {setting: _cpu_and_elapsed(default, series) for setting, series in others}
    cells = {
        column: f"{cell} / {_calls(series)}"
        for (column, cell), series in zip(cells.items(), result.series.values(), strict=True)
    }
    return result.row.title, cells


def _unmodified(result: Result) -> Line:
    (_, stock), *others = result.series.items()
    cells = {"Stock ms": _median(stock, "elapsed")}
    cells |= {
        name[0].upper() + name[1:]: _ratio(stock.over(ours, "elapsed")) for name, ours in others
    }
    cells["CPU, on"] = _ratio(result.ratio("cpu"))
    return result.row.title, cells | _verdict(result)


PAIR = "Pairs read stock → ours, and ratios are stock / ours."
AGAINST_STOCK = "Ratios are stock's elapsed time over the column's, unless they say CPU."
LAYOUTS: dict[str, tuple[Callable[[Result], Line], str]] = {
    "footprint": (_footprint, PAIR),
    "calls": (_calls_alone, PAIR),
    "peer": (_pair, "Pairs read tokio-postgres → ours, and ratios are tokio-postgres / ours."),
    "growth": (_growth, "Cost per unit at ten times the size, over cost per unit at the size."),
    "sync": (_sync, "Cells are CPU ms / elapsed ms / system calls."),
    "applications": (_unmodified, AGAINST_STOCK),
    "unmodified": (_unmodified, AGAINST_STOCK),
    "thresholds": (
        _thresholds,
        "Cells are CPU / elapsed / system calls. Above 1, the setting beats the default.",
    ),
}


def markdown(grid: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in grid)


def table(results: Sequence[Result]) -> str:
    """`results` are those of one section."""
    layout, legend = LAYOUTS.get(results[0].row.section, (_pair, PAIR))
    lines: dict[str, dict[str, str]] = {}
    for name, cells in map(layout, results):
        lines.setdefault(name, {}).update(cells)
    columns = list(dict.fromkeys(name for cells in lines.values() for name in cells))
    grid = [["Row", *columns], ["---", *["---:"] * len(columns)]]
    grid += [
        [name, *(cells.get(column, "") for column in columns)] for name, cells in lines.items()
    ]
    return f"{markdown(grid)}\n\n{legend} Runs of each: {runs(results)}."


def runs(results: Sequence[Result]) -> str:
    fewest, most = (pick(result.runs for result in results) for pick in (min, max))
    return str(most) if fewest == most else f"{fewest} to {most}"


def setups(results: Sequence[Result]) -> str:
    """How they were measured."""
    return "\n".join(dict.fromkeys(f"- {result.setup}" for result in results))


def tables(results: Sequence[Result]) -> dict[str, str]:
    """By section, after "setup"."""
    sections: dict[str, list[Result]] = {}
    for result in results:
        sections.setdefault(result.row.section, []).append(result)
    return {"setup": setups(results)} | {name: table(each) for name, each in sections.items()}
