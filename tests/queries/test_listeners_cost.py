"""What the log and the timeouts cost, in instructions and in memory."""

import re

import pytest

from support.project import require_command

pytestmark = pytest.mark.no_valgrind("it measures what Valgrind changes")

LOG = {"OXIPQ_LOG": "/dev/null", "OXIPQ_LOG_STATS": "1d"}
TIMEOUT = {"OXIPQ_REPLY_TIMEOUT": "5min", "OXIPQ_QUERY_TIMEOUT": "5min"}


@pytest.mark.parametrize("polls", [0, 1], ids=["blocking", "event loop"])
def test_instructions_for_a_narrow_row(program, server, home, polls):
    def total(rows, env):
        counts = home / "counts"
        under = [require_command("valgrind"), "-q", "--tool=callgrind"]
        under.append(f"--callgrind-out-file={counts}")
        arguments = {"conninfo": server.conninfo(), "env": env, "under": under}
        program("queries/narrow_rows").on_ours("fetch", rows, polls, **arguments)
        return int(re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[1])

    off, *on = [(total(201_000, env) - total(1000, env)) / 200_000 for env in [{}, LOG, TIMEOUT]]
    print(off, on)
    assert max(on) <= 1.1 * off


@pytest.mark.parametrize("batch", [1, 300_000])
def test_a_long_pipeline_takes_no_more_memory_than_on_stock(program, server, batch):
    pipeline = program("memory/long_pipeline")
    # TCP's buffers grow as they please, and would hold a varying share of the replies.
    conninfo = server.conninfo(host=server.socket_directory)
    arguments = {"conninfo": conninfo, "env": LOG | TIMEOUT, "timeout": 300}
    ours = int(pipeline.on_ours("all_sent_first", batch, **arguments).stdout)
    stock = int(pipeline.on_stock("all_sent_first", batch, **arguments).stdout)
    print(ours, stock)
    assert ours <= stock
