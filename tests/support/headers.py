"""What a C header means: its declarations as parsed, and its names as a compiler sees them."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

from support.compiler import CC, CXX
from support.library import Library
from support.project import CAPI_TESTS, output_of

COMPILERS = {"c99": [CC, "-xc", "-std=c99"], "c++11": [CXX, "-xc++", "-std=c++11"]}
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wundef", "-Wredundant-decls"]
# The parser reads only the library's own headers, and has to be told that these are types.
SYSTEM_TYPES = ["FILE", "size_t", "int64_t", "va_list"]

Facts = Mapping[str, str]


@dataclass
class Header:
    library: Library
    name: str

    def declarations(self) -> Facts:
        """Each name that is declared, with its type spelt in one way."""
        return {name: _spelling(node) for name, node in self._nodes.items()}

    def macros(self, language: str) -> Facts:
        """Each macro that including the header defines, system ones too, with its arity."""
        definitions = re.findall(r"^#define (\w+)(\(.*?\))?", self._expand(language, "-dM"), re.M)
        return {name: re.sub(r"\w+", "_", parameters) for name, parameters in definitions}

    def probes(self) -> list[str]:
        """A line for capi-tests/integration/header_probe.c.in about each name in the header."""
        return [*self._declaration_probes(), *self._macro_probes()]

    def measure(self, probes: list[str], language: str, directory: Path) -> Facts:
        """Types, layouts and values, from a program that is built with this header and run."""
        (directory / "probes.h").write_text("\n".join(probes) + "\n")
        command = [*COMPILERS[language], *WARNINGS, f"-DHEADER=<{self.name}>"]
        command += [f"-I{self.library.includedir}", f"-I{directory}", f"-o{directory}/probe"]
        output_of(
            *command, CAPI_TESTS / "integration/header_probe.c.in", "-xnone", self.library.file
        )
        lines = output_of(directory / "probe", LD_LIBRARY_PATH=str(self.library.libdir))
        return dict(line.split("\t") for line in lines.replace(", ", ",").splitlines())

    def _expand(self, language: str, *flags: str) -> str:
        include = [f"-I{self.library.includedir}", "-include", self.name]
        return output_of(*COMPILERS[language], "-E", *flags, *include, "/dev/null")

    @cached_property
    def _own_lines(self) -> list[str]:
        """The preprocessed text with its macro definitions, less what system headers put in."""
        lines, own = [], False
        for line in self._expand("c99", "-dD").splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                own = Path(marker[1]).is_relative_to(self.library.includedir)
            elif own:
                lines.append(line)
        return lines

    @cached_property
    def _nodes(self) -> dict[str, c_ast.Node]:
        known = [f"typedef int {name};" for name in SYSTEM_TYPES]
        code = [line for line in self._own_lines if not line.startswith("#")]
        text = re.sub(r"__attribute__\(\(.*\)\)", "", "\n".join(known + code))
        nodes = CParser().parse(text).ext[len(known) :]
        return {node.name or _spelling(node): node for node in nodes}

    def _declaration_probes(self) -> Iterator[str]:
        for name, node in self._nodes.items():
            definition = node.type.type
            if not isinstance(node, c_ast.Typedef):
                yield f"FUNCTION({name})"
            elif isinstance(definition, c_ast.Struct) and definition.decls is None:
                yield f"OPAQUE({name})"
            else:
                yield f"TYPE({name})"
                yield from (f"FIELD({name}, {field})" for field in _fields(definition))
                if isinstance(definition, c_ast.Enum):
                    yield from (f"NUMBER({value.name})" for value in definition.values)

    def _macro_probes(self) -> Iterator[str]:
        remaining = self.macros("c99")
        for line in self._own_lines:
            macro = re.fullmatch(r"#define (\w+)(\(.*?\))? ?(.*)", line)
            if macro and macro[1] in remaining:
                name, parameters, body = macro.groups(default="")
                is_number = body and not parameters and not body.startswith('"')
                yield f"NUMBER({name})" if is_number else f"EXPANSION({name}{parameters})"


def differences(stock: Facts, ours: Facts) -> list[str]:
    return [
        f"{name}: stock has {stock.get(name)!r}, ours has {ours.get(name)!r}"
        for name in sorted({*stock, *ours})
        if stock.get(name) != ours.get(name)
    ]


def _fields(definition: c_ast.Node) -> Iterator[str]:
    if isinstance(definition, c_ast.Struct | c_ast.Union):
        for field in definition.decls or []:
            yield field.name
            yield from (f"{field.name}.{inner}" for inner in _fields(field.type.type))


def _spelling(node: c_ast.Node) -> str:
    node = copy.deepcopy(node)
    _drop_what_is_not_type(node)
    return " ".join(CGenerator().visit(node).removeprefix("extern ").split())


def _drop_what_is_not_type(node: c_ast.Node, in_parameters: bool = False) -> None:
    """The names of parameters mean nothing, and the values of enumerators are measured."""
    if isinstance(node, c_ast.TypeDecl) and in_parameters:
        node.declname = None
    elif isinstance(node, c_ast.Enumerator):
        node.value = None
    for child in node:
        _drop_what_is_not_type(child, in_parameters or isinstance(node, c_ast.ParamList))
