"""The dynamic symbols of ELF files."""

import functools
import re
from pathlib import Path

from support.project import output_of


def exports(file: Path) -> dict[str, str]:
    """Each defined symbol, under a name that has `@VERSION` if it has one, and what kind it is."""
    table = output_of("readelf", "--dyn-syms", "--wide", file)
    row = r"^ *\d+: \w+ +(\w+) (\w+) +(\w+) +(\w+) +(?:\[.*\] +)?(?:\d+|ABS) (\S+)"
    defined = re.findall(row, table, re.MULTILINE)
    return {
        name: f"{binding} {visibility} {kind}" + (f" of {size} bytes" if kind == "OBJECT" else "")
        for size, kind, binding, visibility, name in defined
        if binding != "LOCAL"
    }


def exported_functions(file: Path) -> set[str]:
    return {name for name, kind in exports(file).items() if kind.endswith("FUNC")}


@functools.cache
def imports(file: Path) -> frozenset[str]:
    return frozenset(output_of("nm", "--dynamic", "--undefined-only", "-j", file).split())
