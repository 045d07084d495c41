"""Reads and writes 64-bit, little-endian shared libraries: see elf(5)."""

import mmap
import os
import struct
from collections import namedtuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
DYNAMIC = struct.Struct("<qQ")
RELOCATION = struct.Struct("<QQq")
POINTER_SIZE = 8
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
DT_RELA, DT_RELASZ, DT_STRSZ, DT_SYMENT = 7, 8, 10, 11
DT_SONAME, DT_RPATH, DT_RUNPATH = 14, 15, 29


class SharedObject:
    """A library's file, of which no code is run."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._image = _map(path)
        header = _header(self._image)
        table = self._image[header.phoff : header.phoff + header.phnum * SEGMENT.size]
        self._segments = [Segment(*fields) for fields in SEGMENT.iter_unpack(table)]
        (dynamic,) = (segment for segment in self._segments if segment.type == PT_DYNAMIC)
        entries = self._image[dynamic.offset : dynamic.offset + dynamic.filesz]
        self._entries = list(DYNAMIC.iter_unpack(entries))

    def needed(self) -> list[str]:
        """The names of the libraries that it is linked to."""
        return self._strings(DT_NEEDED)

    def run_path(self) -> list[str]:
        """The directories in which it has the loader look for them."""
        origin = os.path.dirname(self._path)
        paths = self._strings(DT_RUNPATH) or self._strings(DT_RPATH)
        return [each.replace("$ORIGIN", origin) for path in paths for each in path.split(":")]

    def has_string(self, text: bytes) -> bool:
        return self._image.find(text + b"\0") >= 0

    def string_after(self, text: bytes) -> bytes:
        """In a static table of strings, the one that follows the text."""
        tags = dict(self._entries)
        start = self._offset(tags[DT_RELA])
        table = RELOCATION.iter_unpack(self._image[start : start + tags[DT_RELASZ]])
        pointers = {place: target for place, _, target in table}
        address = self._address(self._image.find(text + b"\0"))
        for place, target in pointers.items():
            if target == address and place + POINTER_SIZE in pointers:
                return self._string(pointers[place + POINTER_SIZE])
        raise ValueError(f"{self._path} has no table with {text.decode()}")

    def _strings(self, wanted: int) -> list[str]:
        table = dict(self._entries)[DT_STRTAB]
        return [os.fsdecode(self._string(table + at)) for tag, at in self._entries if tag == wanted]

    def _string(self, address: int) -> bytes:
        start = self._offset(address)
        return self._image[start : self._image.find(b"\0", start)]

    def _offset(self, address: int) -> int:
        (segment,) = (each for each in self._loaded() if 0 <= address - each.vaddr < each.filesz)
        return int(segment.offset + address - segment.vaddr)

    def _address(self, offset: int) -> int:
        (segment,) = (each for each in self._loaded() if 0 <= offset - each.offset < each.filesz)
        return int(segment.vaddr + offset - segment.offset)

    def _loaded(self) -> list[Segment]:
        return [segment for segment in self._segments if segment.type == PT_LOAD]


def alias(soname: str, target: str, like: str) -> bytes:
    """A library with no code and no symbols, which has that soname and is linked to the target.

    It is for the same machine as the file `like`.
    """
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

    with _map(like) as image:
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
