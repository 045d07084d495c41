"""Replies that are cut, slow or malformed: no hang, no spin, and no wrong data."""

import re
from functools import partial
from itertools import product

import pytest

from support import wire
from support.conversations import COLUMNS, COPY_FORMATS, READY, REPLIES, ROWS, SELECTED, damages
from support.hints import without_hints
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
        if conversation == "pipeline" and damage.detail == "message 2: b'D'":
            return "a Describe that has failed swallows the next command's reply"
    return None


@pytest.fixture
def outcomes(program):
    """What a library makes of each (chunk, ending, reply)."""

    def outcomes(library, conversation, cases):
        lines = "".join(f"{conversation} {n} {end} ={reply.hex()}\n" for n, end, reply in cases)
        replies = program("faults/replies", "support/intercept/socket")
        return replies.run(library, stdin=lines).stdout.splitlines()

    return outcomes


def data_in(outcome):
    """The rows and values that it presents as sound."""
    parts = outcome.split(" | ")
    return [part for part in parts if re.match(r'row |PGRES_TUPLES.*":|PGRES_COMMAND_OK """', part)]


def successes_by_command(outcome):
    """Of a pipeline."""
    commands = outcome.split(" | next command")[1:]
    return [
        re.findall(r"\| (PGRES_(?!FATAL_ERROR|PIPELINE_ABORTED)[^|]*[^| ])", c) for c in commands
    ]


def errors_in(outcome):
    return re.findall(r'\| PGRES_FATAL_ERROR ("[^|]*")', outcome)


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
            assert data == data_in(sound) or set(errors_in(outcome)) - set(errors_in(sound)), damage
        if damage.kind in MALFORMED and conversation == "pipeline":
            pairs = zip(successes_by_command(outcome), successes_by_command(sound), strict=True)
            assert all(given in ([], own) for given, own in pairs), f"out of step after {damage}"

    stocks = outcomes(libraries.stock, conversation, cases)
    for (chunk, damage), outcome, stock in zip(trials, ours, stocks, strict=True):
        if not why_stock_differs(conversation, damage):
            assert without_hints(outcome) == stock, f"{damage}, {chunk} at a time"


def padded(message):
    return wire.message(chr(message[0]), message[5:], b"x")


def short(message):
    return wire.message(chr(message[0]), message[5:-1])


@pytest.mark.parametrize(
    ("conversation", "reply", "complaint", "fate"),
    [
        ("query", [COLUMNS, short(ROWS[0]), SELECTED, READY], "insufficient data", "open"),
        ("query", [COLUMNS, padded(ROWS[0]), ROWS[1], SELECTED, READY], "do not agree", "open"),
        ("pipeline", [padded(REPLIES["pipeline"][0])], "do not agree", "lost"),
        ("query", [padded(READY)], "do not agree", "lost"),
        ("copy_in", [wire.message("G", COPY_FORMATS, b"x")], "do not agree", "lost"),
        ("copy_out", [REPLIES["copy_out"][0], padded(wire.notice("x"))], "do not agree", "lost"),
        ("call", [padded(REPLIES["call"][1]), READY], "do not agree", "lost"),
        ("query", [COLUMNS, b"D\x7f\xff\xff\xff", ROWS[0]], "server closed", "lost"),
    ],
)
def test_an_error_where_stock_garbles(outcomes, libraries, conversation, reply, complaint, fate):
    [outcome] = outcomes(libraries.ours, conversation, [(WHOLE, "close", b"".join(reply))])
    first, *later = errors_in(outcome)
    assert complaint in first
    assert not later or fate == "lost"
    assert (data_in(outcome), outcome[-4:]) == ([], fate)


def test_spare_bytes_in_an_authentication_request_are_ignored(outcomes, libraries):
    request, *rest = REPLIES["startup"]
    cases = [(WHOLE, "close", b"".join([first, *rest])) for first in [request, padded(request)]]
    sound, spare = outcomes(libraries.ours, "startup", cases)
    assert (spare, spare[-4:]) == (sound, "open")


@REPEAT
@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_a_real_server_through_a_bad_network(program, tls_server, sslmode):
    process = program("faults/process", "faults/tour")
    through = partial(Proxy, tls_server.port)
    with through(to_client=Faults(chunk=1)) as proxy:
        process.on_ours("whole_tour", conninfo=proxy.conninfo(sslmode=sslmode))
    for reset, amid in product([False, True], ["rows", "a_pipeline", "a_copy", "a_call"]):
        with through(to_client=Faults(cut_after=50_000, reset=reset)) as proxy:
            process.on_ours(f"cut_amid_{amid}", conninfo=proxy.conninfo(sslmode=sslmode))
