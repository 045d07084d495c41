"""Records which of the library's functions the C tests call."""

from pathlib import Path

from support.library import Library
from support.symbols import exported_functions, imports


class Calls:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.not_yet_called = exported_functions(library.file)

    def could_learn_from(self, executable: Path, library: Library) -> bool:
        """Logging bindings slows a program's start, so it is done only while it may tell more."""
        return library == self._library and not self.not_yet_called.isdisjoint(imports(executable))
