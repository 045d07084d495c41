"""Reads and writes the dynamic section of a 64-bit, little-endian shared library: see elf(5)."""

import mmap
import os
import struct
from collections import namedtuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
DYNAMIC = struct.Struct("<qQ")
SYMBOL_SIZE = 24

Header = namedtuple(
    "Header",
    "ident type machine version entry phoff shoff flags ehsize phentsize phnum shentsize shnum "
    "shstrndx",
)
Segment = namedtuple("Segment", "type flags offset vaddr paddr filesz memsz align")

MAGIC = b"\x7fELF\x02\x01"
PT_LOAD, PT_DYNAMIC, PT_GNU_STACK = 1, 2, 0x6474E551
PF_READ_WRITE = 6
DT_NULL, DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB = 0, 1, 4, 5, 6
DT_STRSZ, DT_SYMENT, DT_SONAME = 10, 11, 14


def needed(path: str) -> list[str]:
    """The names of the libraries that a library is linked to."""
    with _map(path) as image:
        header = _header(image)
        table = image[header.phoff : header.phoff + header.phnum * SEGMENT.size]
        segments = [Segment(*fields) for fields in SEGMENT.iter_unpack(table)]
        (dynamic,) = (segment for segment in segments if segment.type == PT_DYNAMIC)
        entries = list(DYNAMIC.iter_unpack(image[dynamic.offset : dynamic.offset + dynamic.filesz]))
        address = dict(entries)[DT_STRTAB]
        (strings,) = (
            segment.offset + address - segment.vaddr
            for segment in segments
            if segment.type == PT_LOAD and 0 <= address - segment.vaddr < segment.filesz
        )
        starts = [strings + value for tag, value in entries if tag == DT_NEEDED]
        return [os.fsdecode(image[start : image.find(b"\0", start)]) for start in starts]


def alias(soname: str, target: str) -> bytes:
    """A library with no code and no symbols, which has that soname and is linked to the target."""
    name = b"\0" + os.fsencode(soname) + b"\0"
    strings = name + os.fsencode(target) + b"\0"
    # One empty bucket, and the chain of the null symbol.
    hash_table = struct.pack("<4I", 1, 1, 0, 0)

    segment_count = 3
    symbols_at = HEADER.size + segment_count * SEGMENT.size
    hash_at = symbols_at + SYMBOL_SIZE
    strings_at = hash_at + len(hash_table)
    strings += bytes(-len(strings) % DYNAMIC.size)
    dynamic_at = strings_at + len(strings)
    entries = {
        DT_SONAME: 1,
        DT_NEEDED: len(name),
        DT_SYMTAB: symbols_at,
        DT_SYMENT: SYMBOL_SIZE,
        DT_HASH: hash_at,
        DT_STRTAB: strings_at,
        DT_STRSZ: len(strings),
        DT_NULL: 0,
    }
    dynamic = b"".join(DYNAMIC.pack(*entry) for entry in entries.items())

    def segment(kind: int, start: int, size: int, align: int) -> bytes:
        return SEGMENT.pack(kind, PF_READ_WRITE, start, start, start, size, size, align)

    with _map(target) as image:
        header = _header(image)._replace(
            entry=0, phoff=HEADER.size, phnum=segment_count, shoff=0, shnum=0, shstrndx=0
        )
    parts = [
        HEADER.pack(*header),
        segment(PT_LOAD, 0, dynamic_at + len(dynamic), mmap.PAGESIZE),
        segment(PT_DYNAMIC, dynamic_at, len(dynamic), 8),
        # Without this the loader would make the stack executable.
        segment(PT_GNU_STACK, 0, 0, 16),
        bytes(SYMBOL_SIZE),
        hash_table,
        strings,
        dynamic,
    ]
    return b"".join(parts)


def _map(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _header(image: mmap.mmap) -> Header:
    if image[: len(MAGIC)] != MAGIC:
        raise ValueError("not a 64-bit, little-endian ELF file")
    return Header(*HEADER.unpack_from(image))
