"""PHP-FPM and gunicorn serve the shop to several clients at once, with the speed settings on."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.shop import APPLICATIONS, SETTINGS, SHOP
from web import gunicorn, php_fpm

REQUESTS = 40


@pytest.fixture
def serves_the_shop(tls_server):
    def serves_the_shop(get):
        with ThreadPoolExecutor(4) as clients:
            answers = list(clients.map(get, range(REQUESTS)))
        assert answers == [
            f"customer-{n} product-{7 * n} shelf-{7 * n} 1\n" for n in range(REQUESTS)
        ]
        orders = "SELECT customer, product FROM orders ORDER BY customer"
        assert tls_server.sql(orders, dbname=SHOP).split() == [
            f"{n}|{7 * n}" for n in range(REQUESTS)
        ]
        assert tls_server.sql("SELECT sum(1000000 - units) FROM stock", dbname=SHOP) == str(
            REQUESTS
        )

    return serves_the_shop


@pytest.mark.parametrize("name", ["laravel", "doctrine", "pg_query_params"])
def test_php_fpm(driver, libraries, shop, serves_the_shop, name):
    with php_fpm(driver, libraries.ours, worker_env=shop | SETTINGS) as server:
        serves_the_shop(lambda n: server.get(APPLICATIONS / f"{name}.php", f"number={n}"))


@pytest.mark.parametrize(
    ("module", "options"), [("psycopg", ["--threads=2"]), ("psycopg2", [])], ids=["threads", "sync"]
)
def test_gunicorn(driver, libraries, shop, serves_the_shop, module, options):
    env = shop | SETTINGS | {"DJANGO_DRIVER": module}
    with gunicorn(
        driver, libraries.ours, options=["--workers=2", "--preload", *options], env=env
    ) as server:
        serves_the_shop(lambda n: server.get(f"/order/{n}"))
