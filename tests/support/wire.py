"""Protocol messages, for scripted servers."""

import struct

PROTOCOL_3_0 = 3 << 16
PROTOCOL_3_2 = 3 << 16 | 2
CANCEL_REQUEST = 80877102
SSL_REQUEST = 80877103
GSS_REQUEST = 80877104
TEXT_OID = 25


def int16(value: int) -> bytes:
    return struct.pack("!h", value)


def int32(value: int) -> bytes:
    return struct.pack("!i", value)


def string(text: str | bytes) -> bytes:
    return (text.encode() if isinstance(text, str) else text) + b"\0"


def message(kind: str, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return kind.encode("latin-1") + int32(len(body) + 4) + body


def authentication(code: int = 0, data: bytes = b"") -> bytes:
    return message("R", int32(code), data)


def parameter_status(name: str, value: str | bytes) -> bytes:
    return message("S", string(name), string(value))


def backend_key(pid: int = 4242, key: bytes = b"key!") -> bytes:
    return message("K", int32(pid), key)


def ready(status: str = "I") -> bytes:
    return message("Z", status.encode())


def row_description(*names: str, type_oid: int = TEXT_OID, binary: bool = False) -> bytes:
    details = int32(0) + int16(0) + int32(type_oid) + int16(-1) + int32(-1) + int16(binary)
    return message("T", int16(len(names)), *(string(name) + details for name in names))


def data_row(*values: bytes | None) -> bytes:
    cells = (int32(-1) if value is None else int32(len(value)) + value for value in values)
    return message("D", int16(len(values)), *cells)


def command_complete(tag: str) -> bytes:
    return message("C", string(tag))


def error(text: str | bytes, severity: str = "ERROR", **fields: str | bytes) -> bytes:
    """Further fields go by their letter: `error("no", C="42601", P="3")`."""
    return _report("E", {"S": severity, "V": severity, "C": "XX000", "M": text, **fields})


def notice(text: str | bytes, severity: str = "NOTICE", **fields: str | bytes) -> bytes:
    return _report("N", {"S": severity, "V": severity, "C": "00000", "M": text, **fields})


def notification(channel: str, payload: str = "", pid: int = 4242) -> bytes:
    return message("A", int32(pid), string(channel), string(payload))


def greeting(**parameters: str) -> bytes:
    """All that a server says to a client that it lets in."""
    usual = {
        "server_version": "18.0",
        "server_encoding": "UTF8",
        "client_encoding": "UTF8",
        "standard_conforming_strings": "on",
        "default_transaction_read_only": "off",
        "in_hot_standby": "off",
    }
    statuses = b"".join(parameter_status(*pair) for pair in (usual | parameters).items())
    return authentication() + statuses + backend_key() + ready()


def _report(kind: str, fields: dict[str, str | bytes]) -> bytes:
    return message(kind, *(code.encode() + string(text) for code, text in fields.items()), b"\0")
