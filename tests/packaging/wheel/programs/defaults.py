"""Reads the defaults of the libpq that a driver calls, and opens no socket."""

import ctypes
import importlib
from ctypes import POINTER, c_char_p, c_int, c_void_p


class Option(ctypes.Structure):
    _fields_ = [
        *((name, c_char_p) for name in ["keyword", "envvar", "compiled", "val", "label", "flag"]),
        ("size", c_int),
    ]


def libpq_of(module):
    """A lookup in an extension goes on to the libraries that it is linked to."""
    driver = importlib.import_module(module)
    if module == "psycopg2":
        return ctypes.CDLL(driver._psycopg.__file__)
    if driver.pq.__impl__ == "binary":
        return ctypes.CDLL(importlib.import_module("psycopg_binary.pq").__file__)
    return driver.pq._pq_ctypes.pq


def call(libpq, name, returned, *arguments):
    return ctypes.CFUNCTYPE(returned, *map(type, arguments))((name, libpq))(*arguments)


def directories(module):
    """The default host, and the user that the system's service file gives for "listed"."""
    libpq = libpq_of(module)
    # The bad port ends the attempt before it opens a socket.
    conninfo = c_char_p(b"service=listed host='' port=none")
    conn = c_void_p(call(libpq, "PQconnectStart", c_void_p, conninfo))
    return [(call(libpq, name, c_char_p, conn) or b"").decode() for name in ("PQhost", "PQuser")]


def gssencmode(module):
    """The built-in default, and the value that a connection would get."""
    options = call(libpq_of(module), "PQconndefaults", POINTER(Option))
    option = next(option for option in options if option.keyword == b"gssencmode")
    return option.compiled.decode(), option.val.decode()
