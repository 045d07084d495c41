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
# Seed 360 meets the intended difference that capi-tests/README.md names.
LOG_COUNT = COUNT if "WALK_SEEDS" in os.environ else 350
BATCH = 50
APPLICATIONS = "queries/walk/applications"
SHORTCUTS = {"OXIPQ_STATEMENT_CACHE": 100, "OXIPQ_PIPELINE_BEGIN": 1}
APPLICATION_SETTINGS = {
    "shortcuts": SHORTCUTS,
    "pool": {**SHORTCUTS, "OXIPQ_POOL": 2, "OXIPQ_LOG": "/dev/null", "OXIPQ_QUERY_TIMEOUT": "1min"},
}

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
    ours = program(*SOURCES).on_ours(*arguments, conninfo=conninfo, env=SHORTCUTS, timeout=300)
    for seed, *walks in zip(seeds, each_walk(stock), each_walk(ours), strict=True):
        assert_same_text(*walks, what=f"the walks of seed {seed}")
    if len(seeds) >= 10:
        assert int(ours.stderr) > 0


@BULK
@pytest.mark.parametrize("settings", APPLICATION_SETTINGS)
@pytest.mark.parametrize("first", range(FIRST, FIRST + SHORTCUT_COUNT, BATCH))
def test_applications_see_what_stock_gives(program, conninfo, first, settings):
    seeds = range(first, min(first + BATCH, FIRST + SHORTCUT_COUNT))
    arguments, options = ("walks", first, len(seeds)), {"conninfo": conninfo, "timeout": 300}
    stock = program(APPLICATIONS).on_stock(*arguments, **options)
    ours = program(APPLICATIONS).on_ours(*arguments, env=APPLICATION_SETTINGS[settings], **options)
    for seed, *walks in zip(seeds, each_walk(stock), each_walk(ours), strict=True):
        assert_same_text(*walks, what=f"the walks of seed {seed}")
    if len(seeds) >= 10:
        local_answers, late_errors, reused_backends = map(int, ours.stderr.split())
        assert stock.stderr == "0 0 0\n"
        assert min(local_answers, late_errors) > 0
        assert (reused_backends > 0) == (settings == "pool")


KINDS = {
    "Query": "simple",
    "QueryParams": "execute",
    "QueryPrepared": "execute",
    "Prepare": "prepare",
    "DescribePortal": "describe",
    "DescribePrepared": "describe",
    "ClosePortal": "close",
    "ClosePrepared": "close",
}
LOG_LINE = re.compile(r'^\{"time".*\n', re.MULTILINE)


def outcome_of(results):
    """What the log must say of a command that gave these results."""
    errors = [code for status, code in results if status == "PGRES_FATAL_ERROR"]
    if errors:
        return "error", None if errors[-1] == "-" else errors[-1]
    is_skipped = not results or ("PGRES_PIPELINE_ABORTED", "-") in results
    return "skipped" if is_skipped else "ok", None


def check_log(walk):
    """Gives the outcomes that it has compared."""
    sent = re.findall(rf"^PQsend({'|'.join(KINDS)}): 1$", walk, re.MULTILINE)
    lines = [line for line in walk.splitlines() if line.startswith(('{"time"', "made ", "> "))]
    events = [json.loads(line) if line.startswith("{") else {} for line in lines]
    commands = [event for event in events if event.get("event") == "slow"]
    logged = [event["kind"] for event in commands if event["kind"] != "sync"]
    # Each walk begins with a query of its own.
    assert logged == ["simple", *(KINDS[name] for name in sent)]
    [close] = [event for event in events if event.get("event") == "close"]
    assert close["commands"] == len(logged)

    compared, results, taken = [], [], None
    for index, (line, event) in enumerate(zip(lines, events, strict=True)):
        if line.startswith("made ") and index != taken:
            results.append(tuple(line.split()[1:3]))
        elif event.get("event") == "slow":
            # In a pipeline, a command ends within the call that makes its last result.
            following = "".join(lines[index + 1 : index + 2])
            if following.endswith(" pipelined"):
                results.append(tuple(following.split()[1:3]))
                taken = index + 1
            if event["outcome"] == "unanswered":
                assert not any(later.get("outcome") == "ok" for later in events[index:])
                assert outcome_of(results)[0] != "error"
            else:
                assert (event["outcome"], event.get("sqlstate")) == outcome_of(results)
                compared.append(event["outcome"])
            results = []
    return compared


@BULK
@pytest.mark.parametrize("scenario", ["walks", "walks_with_shortcuts"])
@pytest.mark.parametrize("first", range(FIRST, FIRST + LOG_COUNT, BATCH))
def test_the_log_says_what_the_caller_saw(program, conninfo, scenario, first):
    seeds = range(first, min(first + BATCH, FIRST + LOG_COUNT))
    arguments = scenario, first, len(seeds)
    env = {"WALK_LOG": 1, "OXIPQ_LOG_SLOW": 0, "OXIPQ_REPLY_TIMEOUT": "1min"}
    env |= SHORTCUTS if scenario == "walks_with_shortcuts" else {}
    stock = program(*SOURCES).on_stock(*arguments, conninfo=conninfo, timeout=300)
    ours = program(*SOURCES).on_ours(*arguments, conninfo=conninfo, env=env, timeout=300)
    compared = []
    for seed, expected, walk in zip(seeds, each_walk(stock), each_walk(ours), strict=True):
        assert_same_text(expected, LOG_LINE.sub("", walk), what=f"the walks of seed {seed}")
        print("seed", seed)
        compared += check_log(walk)
    # Beyond a limit, errors are counted and written later.
    events = [json.loads(line) for line in LOG_LINE.findall(ours.stdout)]
    errors = [event for event in events if event["event"] == "error"]
    assert sum(event["count"] for event in errors) >= compared.count("error")
    assert sum(event["count"] for event in errors if "sqlstate" in event) == sum(
        "sqlstate" in event for event in events if event["event"] == "slow"
    )
    assert len(seeds) < 10 or set(compared) == {"ok", "error", "skipped"}
