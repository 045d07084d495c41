"""What a sound server says in each conversation of capi-tests/faults/replies.c, and ways to
damage it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from support import wire
from support.wire import int16, int32, message

COLUMNS = wire.row_description("a", "b")
ROWS = [wire.data_row(b"one", None), wire.data_row(b"two", b""), wire.data_row(b"3", b"4")]
SELECTED = wire.command_complete("SELECT 3")
COPIED = wire.command_complete("COPY 2")
NOTICE = wire.notice("noise")
SETTING = wire.parameter_status("setting", "on")
NOTIFICATION = wire.notification("channel", "news")
PARSED, BOUND, CLOSED = message("1"), message("2"), message("3")
COPY_FORMATS = b"\0" + int16(1) + int16(0)
READY = wire.ready()

REPLIES = {
    "startup": [wire.authentication(3), wire.authentication(), SETTING, wire.backend_key(), READY],
    "exec": [PARSED, BOUND, COLUMNS, *ROWS, SELECTED, READY],
    "query": [
        *[COLUMNS, ROWS[0], NOTICE, ROWS[1], wire.command_complete("SELECT 2")],
        *[wire.command_complete("SET"), SETTING, NOTIFICATION, READY],
    ],
    "chunks": [COLUMNS, *ROWS, SELECTED, READY],
    "pipeline": [
        *[PARSED, message("t", int16(1), int32(23)), COLUMNS],
        *[BOUND, COLUMNS, *ROWS[:2], wire.command_complete("SELECT 2")],
        *[BOUND, COLUMNS, ROWS[2], wire.command_complete("SELECT 1")],
        *[wire.error("refused"), READY, CLOSED, READY],
    ],
    "copy_in": [message("G", COPY_FORMATS), COPIED, READY],
    "copy_out": [
        *[message("H", COPY_FORMATS), message("d", b"one\n"), NOTICE, message("d", b"two\n")],
        *[message("c"), COPIED, READY],
    ],
    "call": [NOTICE, message("V", int32(4), b"four"), READY],
}


@dataclass(frozen=True)
class Damage:
    kind: str
    tag: str
    """Of the message that it strikes."""
    detail: str
    reply: bytes

    def __str__(self) -> str:
        return f"{self.kind} {self.tag} ({self.detail})"


def damages(messages: Sequence[bytes]) -> Iterator[Damage]:
    for index, victim in enumerate(messages):
        before, after = b"".join(messages[:index]), b"".join(messages[index + 1 :])
        tag = chr(victim[0])
        for kind, detail, replacement in _replacements(victim):
            yield Damage(kind, tag, f"message {index}: {detail}", before + replacement + after)
        errors = wire.error("first") + wire.error("second", "FATAL")
        yield Damage("two errors for", tag, f"message {index}", before + errors)


def _replacements(victim: bytes) -> Iterator[tuple[str, str, bytes]]:
    tag, body = chr(victim[0]), victim[5:]
    yield "missing", "", b""
    yield "repeated", "", victim + victim
    # Any bytes make a sound row of a COPY.
    if tag != "d":
        yield "padded", "", message(tag, body, b"x")
        for kept in range(len(body)):
            yield "short", f"{kept} bytes", message(tag, body[:kept])
    for length in [-1, 0, 3, len(body) + 3, len(body) + 5, 30_000, 0x3FFF_FFFF, 0x7FFF_FFFF]:
        yield "misframed", f"length {length}", victim[:1] + int32(length) + body
    if tag in "TDtGH":
        at = 1 if tag in "GH" else 0
        for count in {0, 1, 2, 3, -1} - {int.from_bytes(body[at : at + 2])}:
            yield "miscounted", str(count), message(tag, body[:at], int16(count), body[at + 2 :])
    if tag in "DV":
        at = 2 if tag == "D" else 0
        for length in [-2, 1000, 0x7FFF_FFFF]:
            yield "missized", str(length), message(tag, body[:at], int32(length), body[at + 4 :])
    every_kind = {other[:1]: other for reply in REPLIES.values() for other in reply}
    for stray in [*every_kind.values(), message("I"), message("n"), message("s"), message("\xff")]:
        yield "stray before", repr(stray[:1]), stray + victim
