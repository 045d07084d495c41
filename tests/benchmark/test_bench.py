"""The benchmark at a tiny scale: its rows run, and its proofs and checks can fail."""

import json
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from bench.catalog import ROWS
from bench.published import DOCUMENTED, NAMED, TABLES
from bench.report import BLOCK, objection_to_publishing, publish
from bench.results import Store
from bench.shop import SETTINGS
from support.project import ROOT, require_command

# Their clients take minutes to compile. `make lint` checks those.
NOT_COMPILED = ("peer/*", "*psycopg*")
COMPILED = [row for row in ROWS if not any(fnmatchcase(row.name, rows) for rows in NOT_COMPILED)]


@pytest.fixture
def bench(pg18, libraries, tmp_path):
    def bench(*arguments, ours=libraries.ours.libdir):
        options = ["--scale=0.001", "--runs=1", f"--ours={ours}", f"--out={tmp_path}"]
        variables = ["PYTHONPATH=scripts:tests", f"PG18={pg18.bindir.parent}"]
        command = ["env", *variables, sys.executable, "-m", "bench", *options, *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)

    return bench


def test_the_rows_run_and_can_be_published(bench, tmp_path):
    require_command("ip")
    require_command("pgbouncer")
    require_command("php")
    done = bench("--no-calls", *(f"--without={rows}" for rows in NOT_COMPILED))
    assert done.returncode == 0, done.stderr
    results = Store(tmp_path / "results").load(ROWS)
    assert [result.row for result in results] == COMPILED

    rows, whole = [r.row for r in results], [replace(result, scale=1) for result in results]
    assert objection_to_publishing(whole, rows) is None
    assert "no result" in objection_to_publishing(whole[1:], rows)
    assert "smaller scale" in objection_to_publishing(results, rows)
    assert "builds" in objection_to_publishing([replace(whole[0], build=""), *whole[1:]], rows)

    docs = shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    publish(results, docs)
    page = (docs / "performance.md").read_text()
    readme = (tmp_path / "README.md").read_text()
    assert {name for _, name, _ in BLOCK.findall(page + readme)} == {*TABLES, "setup"}
    for text in page, readme:
        assert re.search(r"\| Laravel \| \d+ ms (\| [\d.]+× ){5}\|", text)
        assert " ".join(f"{name}={value}" for name, value in SETTINGS.items()) in text
    assert re.search(r"Wide rows (\| [\d.]+× ){3}\|", page)
    assert re.search(r"Wide rows (\| [\d.]+× ){2}\|", readme)
    assert "Laravel" in ElementTree.parse(docs / "performance.svg").getroot().itertext()
    assert {row.name for row in DOCUMENTED} == NAMED

    # Every contender's round trips go through the proxy. Two requests need at least twelve.
    for result in results:
        if result.row.section == "applications":
            assert all(series.values("elapsed")[0] > 0.012 for series in result.series.values())


def test_a_distant_server_is_distant_and_a_floor_is_checked(bench, tmp_path):
    name = "unmodified/poll/2ms/round-trips-1"
    assert bench(name, "--scale=0.5").returncode == 0
    path = tmp_path / f"results/{name}.json"
    saved = json.loads(path.read_text())
    assert all(runs["samples"][0]["elapsed"] > 60 * 0.002 for runs in saved["series"].values())

    for our_time, status in (1.0, 0), (1.1, 1):
        for side, elapsed in ("stock", 1.0), ("on", our_time):
            saved["series"][side]["samples"][0]["elapsed"] = elapsed
        path.write_text(json.dumps(saved))
        assert bench(name, "--saved", "--check").returncode == status


def test_system_calls_are_counted_and_targets_checked(bench, tmp_path):
    require_command("strace")
    assert bench("replay/round-trip", "--scale=0.1").returncode == 0
    path = tmp_path / "results/replay/round-trip.json"
    saved = json.loads(path.read_text())
    assert all(series["calls"] > 2 * 1000 for series in saved["series"].values())

    for our_cpu, status in (1.0, 0), (1.1, 1):
        for side, cpu in ("stock", 1.0), ("ours", our_cpu):
            saved["series"][side]["samples"][0] |= {"cpu": cpu, "elapsed": 1.0}
        path.write_text(json.dumps(saved))
        assert bench("replay/round-trip", "--saved", "--check").returncode == status


@pytest.mark.parametrize(
    ("row", "contender"),
    [
        ("footprint/loading", "ours"),
        ("unmodified/all/near/php", "off"),
        ("unmodified/poll/near/round-trips-1", "on"),
    ],
)
def test_a_run_on_the_wrong_library_does_not_count(bench, tmp_path, row, contender):
    done = bench(row, "--no-calls", ours=tmp_path)
    assert done.returncode == 1
    assert f"{contender}: wanted {tmp_path}/libpq.so.5, but loaded" in done.stderr
