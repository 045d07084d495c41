"""Small programs for oxipq-run to start, and a reader of its reports."""

from pathlib import Path

from support.compiler import CC
from support.project import output_of

PRINT_VERSION = """
#include <stdio.h>
int PQlibVersion(void);
int main(void) { printf("%d\\n", PQlibVersion()); }
"""
OTHER_LIBPQ = "int PQlibVersion(void) { return 1; } void PQfromTheFuture(void) {}"
OURS = "190000\n"


def build(output: Path, source: str, *flags: str | Path) -> Path:
    source_file = output.with_name(f"{output.name}.c")
    source_file.write_text(source)
    output_of(CC, "-fPIC", "-o", output, source_file, *flags)
    return output


def build_libpq(file: Path) -> Path:
    return build(file, OTHER_LIBPQ, "-shared", f"-Wl,-soname,{file.name}")


def build_with_rpath(output: Path, source: str, libpq: Path, *flags: str | Path) -> Path:
    """An RPATH, unlike a RUNPATH, beats LD_LIBRARY_PATH."""
    return build(output, source, libpq, f"-Wl,--disable-new-dtags,-rpath,{libpq.parent}", *flags)


def script(file: Path, text: str) -> Path:
    file.write_text(text)
    file.chmod(0o755)
    return file


def facts(report: str) -> dict[str, list[str]]:
    """The output of --check, as lists of lines by label."""
    found: dict[str, list[str]] = {}
    for line in report.splitlines():
        if label := line[:15].strip(": "):
            lines = found.setdefault(label, [])
        lines.append(line[15:])
    return found
