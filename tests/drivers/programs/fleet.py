"""A WSGI application that says which libpq it is on."""

import os

import psycopg2


def application(environ, start_response):
    connection = psycopg2.connect(os.environ["TEST_CONNINFO"])
    is_ours = connection.get_parameter_status("oxipq_version")
    connection.close()
    start_response("200 OK", [])
    return [b"oxipq" if is_ours else b"stock"]
