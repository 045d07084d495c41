"""Measures our library against stock libpq 18. `make bench` runs this.

Each row's result is saved as it comes, so rows can be measured apart and reported together.
"""

import argparse
import hashlib
import os
import resource
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from bench.catalog import ROWS
from bench.chart import chart
from bench.counters import best_counter
from bench.model import FailedRunError, Row
from bench.published import DOCUMENTED
from bench.report import describe_setup, objection_to_publishing, publish
from bench.results import Metric, Result, Store
from bench.runner import Runner
from bench.tables import tables
from bench.targets import NAMES, shortfalls
from bench.turns import FEWEST_RUNS, MOST_RUNS, Plan, measure, share_of
from postgres import HOW_TO_GET_18, postgres_18
from support.project import ROOT

DOCS = ROOT / "docs"


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="the starts of row names, in which * matches anything")
    add("--without", action="append", default=[], metavar="ROWS", help="leave these rows out")
    add("--documented", action="store_true", help="only the rows in docs/performance.md")
    add("--list", action="store_true", help="print the names of the rows")
    add("--runs", type=int, help=f"default: {FEWEST_RUNS} to {MOST_RUNS}, as time allows")
    add("--minutes", type=positive, default=10, help="the time to aim for (default: 10)")
    add(
        "--scale",
        type=positive,
        default=1,
        help="multiplies every size; at most 1, which the targets are meant for",
    )
    add("--no-calls", action="store_true", help="do not count system calls")
    add("--check", action="store_true", help="fail if a row misses its target")
    add("--saved", action="store_true", help="measure nothing, and report the saved results")
    add(
        "--publish",
        action="store_true",
        help="update docs/performance.md and the README; each row needs a result, of one build",
    )
    add("--build-only", action="store_true", help="build the clients, and stop")
    add("--ours", type=Path, help="the directory of the libpq.so.5 to measure")
    add("--out", type=Path, default=ROOT / "target/bench", help="where results and builds go")
    options = parser.parse_intermixed_args()
    for pattern in options.rows + options.without:
        if not any(matches(row, [pattern]) for row in ROWS):
            parser.error(f"no row matches {pattern}: see --list")
    if options.scale > 1:
        parser.error("the replay server has no room for a --scale above 1")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def matches(row: Row, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(row.name, f"{pattern}*") for pattern in patterns)


def command_line(options: argparse.Namespace) -> str:
    flags = [f"--without={pattern}" for pattern in options.without]
    flags += ["--documented"] if options.documented else []
    flags += [f"--runs={options.runs}" if options.runs else f"--minutes={options.minutes:g}"]
    flags += [f"--scale={options.scale:g}"] if options.scale != 1 else []
    rows = [f"ROWS={shlex.quote(' '.join(options.rows))}"] if options.rows else []
    return " ".join(["make bench", *rows, f"BENCH_FLAGS={shlex.quote(' '.join(flags))}"])


def summary(result: Result) -> str:
    metric: Metric = "elapsed" if result.row.section in ("applications", "unmodified") else "cpu"
    times = (1000 * series.figure(metric).median for series in result.series.values())
    each = " / ".join(f"{ms:.1f}" for ms in times)
    missed = "".join(f", MISSED {shortfall}" for shortfall in shortfalls(result))
    return f"{NAMES[metric]} ms {each}, {result.runs} runs{missed}"


def measure_all(rows: Sequence[Row], options: argparse.Namespace, store: Store) -> None:
    if not (stock := postgres_18()):
        raise SystemExit(f"The benchmark needs PostgreSQL 18: {HOW_TO_GET_18}")
    ours = (options.ours or options.out / "prefix/lib").resolve()
    # The docs show no system calls.
    counter = None if options.no_calls or options.documented else best_counter()
    plan = Plan(options.scale, counter, options.runs)
    setup = describe_setup(command_line(options), stock, plan)
    library = ours / "libpq.so.5"
    build = hashlib.sha256(library.read_bytes()).hexdigest() if library.exists() else ""
    # For the thousand idle connections.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        runner = Runner(stock, ours, options.out.resolve(), stack)
        runner.prepare(rows)
        if options.build_only:
            raise SystemExit(0)
        start = time.monotonic()
        for done, row in enumerate(rows):
            spent = time.monotonic() - start
            progress = f"[{done + 1:3}/{len(rows)} {spent // 60:.0f}:{int(spent % 60):02}]"
            print(f"{progress} {row.name:38}", end="", file=sys.stderr, flush=True)
            store.forget(row)
            try:
                seconds = share_of(rows[done:], 60 * options.minutes - spent)
                result = Result(row, measure(runner, row, plan, seconds), setup, build, plan.scale)
            except FailedRunError as error:
                print(f"FAILED: {error}", file=sys.stderr)
            else:
                store.save(result)
                print(summary(result), file=sys.stderr)


def main() -> int:
    options = parse_arguments()
    rows = [r for r in ROWS if matches(r, options.rows or [""]) and not matches(r, options.without)]
    if options.documented:
        rows = [row for row in DOCUMENTED if row in rows]
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    store = Store(options.out / "results")
    if not options.saved:
        measure_all(rows, options, store)
    results = store.load(rows)
    for name, table in tables(results).items():
        print(f"\n### {name}\n\n{table}")
    if drawing := chart(store.load(ROWS)):
        (options.out / "chart.svg").write_text(drawing)
        print(f"\nThe chart is {os.path.relpath(options.out / 'chart.svg')}")
    if options.publish:
        if objection := objection_to_publishing(store.load(DOCUMENTED), DOCUMENTED):
            raise SystemExit(f"Not published: {objection}")
        publish(store.load(DOCUMENTED), DOCS)
    missed = [result.row.name for result in results if any(shortfalls(result))]
    absent = [row.name for row in rows if row not in [result.row for result in results]]
    print(f"\nMissed a target: {' '.join(missed) or 'none'}")
    print(f"Without a result: {' '.join(absent) or 'none'}")
    if options.check:
        return int(bool(missed or absent))
    return int(bool(absent) and not options.saved)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
