"""Runs a query, and asks the connection which library it is on. Also a WSGI application."""

import contextlib
import importlib
import os

driver = importlib.import_module(os.environ["TEST_DRIVER"])


def version():
    with contextlib.closing(driver.connect(os.environ["TEST_CONNINFO"])) as conn:
        cursor = conn.cursor()
        cursor.execute("SELECT %s * 7", [6])
        assert cursor.fetchone() == (42,)
        return conn.info.parameter_status("oxipq_version")


def application(environ, start_response):
    start_response("200 OK", [])
    return [str(version()).encode()]
