"""How many round trips one request takes in each framework, and that it does what stock does."""

import os

import pytest

from bench.shop import APPLICATIONS, SETTINGS, SHOP, create_shop
from support.compiler import CC, FLAGS
from support.project import CAPI_TESTS, ROOT, output_of, require_command
from tuning import assert_everything_applied, everything

REQUESTS = 5
# The round trips on stock, and the most with the settings on.
EXPECTED = {
    "django-psycopg3": (14, 7),
    "django-psycopg2": (14, 7),
    "laravel": (29, 8),
    "doctrine": (14, 7),
    "pg_query_params": (13, 6),
    "psqlodbc": (24, 11),
}
# The work itself needs these. Fewer would mean that the counter is blind.
FEWEST = 6
CHANGES = "TABLE orders", "SELECT * FROM stock WHERE units <> 1000000 ORDER BY id"


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    counter = tmp_path_factory.mktemp("counter") / "round_trips.so"
    source = CAPI_TESTS / "support/intercept/round_trips.c"
    output_of(CC, *FLAGS, "-shared", "-fPIC", "-o", counter, source)
    return counter


@pytest.fixture
def command(name, built, home):
    if name.startswith("django"):
        return built / "venv/bin/python", APPLICATIONS / "django_shop.py"
    if name == "psqlodbc":
        sources = APPLICATIONS / "odbc.c", ROOT / "bench/report.c"
        output_of(CC, *FLAGS, "-o", home / "odbc", *sources, "-lodbc")
        return (home / "odbc",)
    return require_command("/usr/bin/php"), APPLICATIONS / f"{name}.php"


@pytest.mark.parametrize("name", EXPECTED)
def test_one_request(name, command, counter, driver, libraries, shop, tls_server, home):
    def serve(library, settings):
        """Each request's round trips, and all that the requests answered and changed."""
        create_shop(tls_server, shop["PGUSER"])
        env = {**shop, **settings, "LD_PRELOAD": f"{counter} {library.file}", "PYTHONPATH": ROOT}
        env |= {"DJANGO_DRIVER": name.removeprefix("django-"), "PGSSLMODE": "require"}
        # A crypto policy can cost the handshake another round trip.
        env["OPENSSL_CONF"] = os.devnull
        run = driver(command[0], library).run(library, *command[1:], REQUESTS, env=env)
        *lines, _report = run.stdout.splitlines()
        answers = [line.replace("~", "") for line in lines]
        outcome = answers, run.stderr, tls_server.sql(*CHANGES, dbname=SHOP)
        # The first request opens the connection, and meets each text for the first time.
        return [line.count("~") for line in lines[1:]], outcome

    on_stock, most = EXPECTED[name]
    counts, stock = serve(libraries.stock, {})
    assert counts == [on_stock] * REQUESTS
    assert stock[0][-1] == "customer-5 product-35 shelf-35 1"

    for settings in SETTINGS, everything(home):
        # On a busy machine, a kept backend must not expire between two requests.
        counts, ours = serve(libraries.ours, settings | {"OXIPQ_POOL_IDLE": "30s"})
        assert ours == stock
        assert all(FEWEST <= count <= most for count in counts), counts
    assert_everything_applied(home)
