"""Replies that are cut, slow or malformed: no hang, no spin, and no wrong data."""

import re
from functools import partial

import pytest

from support.conversations import REPLIES, damages
from support.memcheck import REPEAT
from support.program import assert_same_text
from support.proxy import Faults, Proxy

WHOLE = 4096
EVERY_CONVERSATION = pytest.mark.parametrize("conversation", REPLIES)

MALFORMED = {"short", "padded", "miscounted", "missized"}
"""With these the server has sent every message, and is waiting for the client."""


def why_stock_differs(conversation, damage):
    """The cases in which we do not follow stock, each with what stock does."""
    kind, tag = damage.kind, damage.tag
    if kind in {"short", "miscounted"} or (kind, tag) == ("missized", "V"):
        return "it takes what is missing from the next message, or waits for more"
    if kind == "misframed" and damage.detail.endswith(str(0x7FFF_FFFF)):
        return "it fails to allocate a length that we only wait for"
    if kind in {"padded", "missized", "misframed"}:
        if conversation == "pipeline":
            return "it gives the rest of the reply to the next command"
        if conversation in {"call", "copy_out"} or tag == "R":
            return "it goes by the contents here, and ignores the length"
        if tag in "TD":
            return "it ends the result there, and the rest of the reply passes for a success"
        if tag in "ZGNSA":
            return "it drops the result in hand, or waits for a server that is waiting"
    if kind == "stray before":
        stray = damage.detail[-2]
        if stray in "GH" and conversation in {"startup", "chunks"}:
            return "it gives an empty message, or rows from before the COPY"
        if (conversation, stray, tag) in {("chunks", "t", "C"), ("pipeline", "D", "t")}:
            return "it mixes two results"
    return None


@pytest.fixture
def outcomes(program):
    """What a library makes of each (chunk, ending, reply)."""

    def outcomes(library, conversation, cases):
        lines = "".join(f"{conversation} {n} {end} ={reply.hex()}\n" for n, end, reply in cases)
        replies = program("faults/replies.c", "intercept/intercept.c")
        return replies.run(library, stdin=lines).stdout.splitlines()

    return outcomes


def data_in(outcome):
    """The rows and values that it presents as sound."""
    parts = outcome.split(" | ")
    return [part for part in parts if re.match(r'row |PGRES_TUPLES.*":|PGRES_COMMAND_OK """', part)]


@REPEAT
@EVERY_CONVERSATION
def test_a_reply_cut_at_every_byte(outcomes, libraries, conversation):
    reply = b"".join(REPLIES[conversation])
    cases = [
        (chunk, ending, reply[:kept])
        for chunk in [WHOLE, 1]
        for ending in ["close", "reset"]
        for kept in range(len(reply) + 1)
    ]
    ours = outcomes(libraries.ours, conversation, cases)
    sound = data_in(ours[-1])
    for (_, _, kept), outcome in zip(cases, ours, strict=True):
        data = data_in(outcome)
        if kept == reply:
            assert (data, outcome[-4:]) == (sound, "open")
        else:
            assert (data, outcome[-4:]) == (sound[: len(data)], "lost")
            assert "server closed the connection unexpectedly" in outcome
    assert_same_text("\n".join(outcomes(libraries.stock, conversation, cases)), "\n".join(ours))


@EVERY_CONVERSATION
def test_a_reply_damaged_in_every_way(outcomes, libraries, conversation):
    messages = REPLIES[conversation]
    trials = [(chunk, damage) for chunk in [WHOLE, 1] for damage in damages(messages)]
    cases = [(chunk, "close", damage.reply) for chunk, damage in trials]
    sound, *ours = outcomes(
        libraries.ours, conversation, [(1, "close", b"".join(messages)), *cases]
    )
    for (_, damage), outcome in zip(trials, ours, strict=True):
        if damage.kind in MALFORMED:
            assert "server closed" not in outcome, f"waits after {damage}"
        if damage.kind in MALFORMED | {"misframed", "two errors for"} and damage.tag != "d":
            data = data_in(outcome)
            assert set(data) <= set(data_in(sound)), damage
            assert data == data_in(sound) or "FATAL_ERROR" in outcome, damage

    stocks = outcomes(libraries.stock, conversation, cases)
    for (chunk, damage), outcome, stock in zip(trials, ours, stocks, strict=True):
        if not why_stock_differs(conversation, damage):
            assert outcome == stock, f"{damage}, {chunk} at a time"


@REPEAT
@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_a_real_server_through_a_bad_network(program, tls_server, sslmode):
    process = program("faults/process.c", "faults/tour.c")
    through = partial(Proxy, tls_server.port)
    with through(to_client=Faults(chunk=1)) as proxy:
        process.on_ours("whole_tour", conninfo=proxy.conninfo(sslmode=sslmode))
    for reset in [False, True]:
        with through(to_client=Faults(cut_after=50_000, reset=reset)) as proxy:
            process.on_ours("cut_amid_rows", conninfo=proxy.conninfo(sslmode=sslmode))
