"""The benchmark at a tiny scale: its rows run, and its proofs and checks can fail."""

import json
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from dataclasses import replace

import pytest

from bench.catalog import ROWS
from bench.report import documented_rows, objection_to_publishing, publish
from bench.results import Store
from bench.tables import tables
from support.project import ROOT, require_command

# Their clients take minutes to compile. `make lint` checks those.
NOT_COMPILED = ("peer/", "programs/psycopg")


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
    done = bench("--no-calls", *(f"--without={rows}" for rows in NOT_COMPILED))
    assert done.returncode == 0, done.stderr
    results = Store(tmp_path / "results").load(ROWS)
    assert [result.row for result in results] == [
        row for row in ROWS if not row.name.startswith(NOT_COMPILED)
    ]

    rows, whole = [r.row for r in results], [replace(result, scale=1) for result in results]
    assert objection_to_publishing(whole, rows) is None
    assert "no result" in objection_to_publishing(whole[1:], rows)
    assert "smaller scale" in objection_to_publishing(results, rows)
    assert "builds" in objection_to_publishing([replace(whole[0], build=""), *whole[1:]], rows)

    shutil.copy(ROOT / "docs/performance.md", tmp_path)
    publish(results, tmp_path)
    page = (tmp_path / "performance.md").read_text()
    documented = documented_rows(ROOT / "docs")
    assert documented_rows(tmp_path) == [
        row for row in documented if not row.name.startswith("programs/psycopg")
    ]
    shown = [result for result in results if result.row in documented]
    assert tables(shown, {"calls": ["CPU ms", "CPU ratio"]})["calls"] in page
    assert "Client CPU" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()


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


def test_a_run_on_the_wrong_library_does_not_count(bench, tmp_path):
    done = bench("footprint/loading", "--no-calls", ours=tmp_path)
    assert done.returncode == 1
    assert f"ours: wanted {tmp_path}/libpq.so.5, but loaded" in done.stderr
