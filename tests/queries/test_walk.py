"""Random sequences of calls, compared with stock after every call.

WALK_SEEDS=first:count walks other seeds, for a longer search or to repeat one failure.
"""

import json
import os
import re

import pytest

from support.memcheck import BULK
from support.program import assert_same_text
from support.project import CAPI_TESTS

SOURCES = [
    "queries/walk/walk",
    "queries/walk/steps",
    "queries/walk/network",
    "support/intercept/socket",
]
FIRST, COUNT = map(int, os.environ.get("WALK_SEEDS", "0:200").split(":"))
SHORTCUT_COUNT = COUNT if "WALK_SEEDS" in os.environ else 12
BATCH = 50

# Each batch must get this far, or the walks have lost their point.
LANDMARKS = [
    "PGRES_COPY_IN",
    "PGRES_COPY_OUT",
    "PGRES_EMPTY_QUERY",
    "PGRES_PIPELINE_ABORTED",
    "PGRES_PIPELINE_SYNC",
    "PGRES_SINGLE_TUPLE",
    "PGRES_TUPLES_CHUNK",
    "NOTICE:  noise",
    "NotificationResponse",
    "another command is already in progress",
    "cannot exit pipeline mode with uncollected results",
    "no connection to the server",
]


@pytest.fixture(scope="module")
def conninfo(server):
    conninfo = server.fresh_database("walk", host=server.socket_directory)
    server.sql((CAPI_TESTS / "queries/walk/schema.sql").read_text(), dbname="walk")
    return conninfo


def each_walk(run):
    return re.split(r"^=== seed \d+\n", run.stdout, flags=re.MULTILINE)[1:]


@BULK
@pytest.mark.parametrize("first", range(FIRST, FIRST + COUNT, BATCH))
def test_walks_match_stock(program, conninfo, first):
    seeds = range(first, min(first + BATCH, FIRST + COUNT))
    ours = program(*SOURCES).on_ours("walks", first, len(seeds), conninfo=conninfo)
    stock = program(*SOURCES).on_stock("walks", first, len(seeds), conninfo=conninfo)
    for seed, *walks in zip(seeds, each_walk(stock), each_walk(ours), strict=True):
        assert_same_text(*walks, what=f"the walks of seed {seed}")
    if len(seeds) == BATCH:
        assert [landmark for landmark in LANDMARKS if landmark not in ours.stdout] == []


@BULK
@pytest.mark.parametrize("first", range(FIRST, FIRST + SHORTCUT_COUNT, BATCH))
def test_walks_with_shortcuts_match_stock(program, conninfo, first):
    seeds = range(first, min(first + BATCH, FIRST + SHORTCUT_COUNT))
    arguments = "walks_with_shortcuts", first, len(seeds)
    stock = program(*SOURCES).on_stock(*arguments, conninfo=conninfo, timeout=300)
    env = {"OXIPQ_STATEMENT_CACHE": 100, "OXIPQ_PIPELINE_BEGIN": 1}
    ours = program(*SOURCES).on_ours(*arguments, conninfo=conninfo, env=env, timeout=300)
    for seed, *walks in zip(seeds, each_walk(stock), each_walk(ours), strict=True):
        assert_same_text(*walks, what=f"the walks of seed {seed}")
    if len(seeds) >= 10:
        assert int(ours.stderr) > 0


@BULK
def test_the_log_follows_walks_and_changes_nothing(program, conninfo, home):
    # In these walks no COPY in a pipeline leaves a ReadyForQuery over, to end a later command.
    arguments = "walks", 0, 12
    env = {"OXIPQ_LOG": home / "log", "OXIPQ_LOG_SLOW": 0}
    plain = program(*SOURCES).on_ours(*arguments, conninfo=conninfo)
    logged = program(*SOURCES).on_ours(*arguments, conninfo=conninfo, env=env)
    assert_same_text(plain.stdout, logged.stdout)
    lines = map(json.loads, (home / "log").read_text().splitlines())
    outcomes = "".join(f" {line.get('outcome', line['event'])}" for line in lines)
    assert {"ok", "error", "skipped", "close"} <= set(outcomes.split())
    # A reply that was overlooked would also set off the reply timeout on an idle connection.
    assert not re.search("unanswered (?!unanswered|close)", outcomes)
