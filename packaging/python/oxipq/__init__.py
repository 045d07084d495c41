"""Puts psycopg and psycopg2 on oxipq when they are imported. docs/python.md is the manual.

oxipq.pth or oxipq.start imports this into every Python of the environment, so it imports nothing
more until a driver is on its way.
"""

import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# The modules through which each driver calls libpq.
_CTYPES_MODULE = "psycopg.pq._pq_ctypes"
_DRIVERS = {
    "psycopg (ctypes)": [_CTYPES_MODULE],
    "psycopg (C)": ["psycopg_c.pq", "psycopg_c._psycopg"],
    "psycopg (binary)": ["psycopg_binary.pq", "psycopg_binary._psycopg"],
    "psycopg2": ["psycopg2._psycopg"],
    # psycopg2 supports importing its extension without the package.
    "psycopg2's extension": ["_psycopg"],
}
_DRIVER_OF = {module: driver for driver, modules in _DRIVERS.items() for module in modules}
_left_alone: set[str] = set()


def start() -> None:
    """The callable that oxipq.start must name. Importing this module has done the work."""


class _DriverFinder:
    """Finds a driver's module as the finders after it would, and gives it a _SwitchingLoader."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _DRIVER_OF:
            return None
        places = [place for place, finder in enumerate(sys.meta_path) if finder is self]
        # A tool may have wrapped every finder, as lazy importers do. Its wrapper of this one acts
        # on the spec, so the wrappers of the others must not.
        for finder in sys.meta_path[places[0] + 1 :] if places else [PathFinder]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader and hasattr(spec.loader, "create_module"):
                    spec.loader = _SwitchingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _SwitchingLoader:
    """Switches the driver just before its module is loaded.

    The finder cannot: it holds the global import lock, under which an import may deadlock.
    """

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: "ModuleSpec") -> "ModuleType | None":
        if isinstance(spec.loader, _SwitchingLoader):
            spec.loader = self._loader
        _try_to_switch(_DRIVER_OF[spec.name])
        return self._loader.create_module(spec)


def _try_to_switch(driver: str) -> None:
    """Success is not remembered: a driver that has left sys.modules comes back as new modules."""
    if driver in _left_alone:
        return
    try:
        if _is_disabled():
            _left_alone.add(driver)
        else:
            from oxipq._switch import switch

            switch(_DRIVERS[driver])
    except Exception as error:
        _left_alone.add(driver)
        _warn(f"oxipq: {driver} keeps its own libpq: {error}")


def _is_disabled() -> bool:
    """The variable works without the library, which may be what is at fault."""
    import os

    value = os.environ.get("OXIPQ_DISABLE", "").strip().lower()
    if not value:
        from oxipq._settings import is_disabled

        return is_disabled()
    if value in {"0", "off", "false", "no"}:
        return False
    if value in {"1", "on", "true", "yes"}:
        return True
    raise ValueError(f'OXIPQ_DISABLE must be 0 or 1, not "{value}"')


def _warn(message: str) -> None:
    """Uses logging, because a program may have made the warnings module raise."""
    import contextlib
    import logging

    with contextlib.suppress(Exception):
        logging.getLogger("oxipq").warning(message)


sys.meta_path.insert(0, _DriverFinder())
