"""PHP-FPM and gunicorn serve the shop to several clients at once, with the speed settings on."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bench.shop import APPLICATIONS, SETTINGS, SHOP
from support.waiting import wait_until
from web import gunicorn, php_fpm

REQUESTS = 40
NUMBERS = range(REQUESTS)
# On a busy machine, a kept backend must not expire between two requests.
PATIENT = SETTINGS | {"OXIPQ_POOL_IDLE": "50s"}
UNTIDY = Path(__file__).parent / "programs/untidy.php"


@pytest.fixture
def sql(shop, tls_server):
    """Each order also records the backend that took it."""
    tls_server.sql("ALTER TABLE orders ADD backend int DEFAULT pg_backend_pid()", dbname=SHOP)
    return lambda query: tls_server.sql(query, dbname=SHOP).split()


def order_from(get, sql):
    """Checks each answer and each write, and returns the backends that served them."""
    with ThreadPoolExecutor(4) as clients:
        answers = list(clients.map(get, NUMBERS))
    assert answers == [f"customer-{n} product-{7 * n} shelf-{7 * n} 1\n" for n in NUMBERS]
    orders = f"FROM orders WHERE customer < {REQUESTS}"
    assert sql(f"SELECT customer, product {orders} ORDER BY 1") == [f"{n}|{7 * n}" for n in NUMBERS]
    assert sql("SELECT sum(1000000 - units) FROM stock") == sql("SELECT count(*) FROM orders")
    return set(sql(f"SELECT backend {orders}"))


def php_page(server, name):
    return lambda number: server.get(APPLICATIONS / f"{name}.php", f"number={number}")


def wait_for_no_backend(sql):
    query = "SELECT pid FROM pg_stat_activity WHERE usename = 'by_scram'"
    wait_until(lambda: not sql(query), "the kept backends to end")


@pytest.mark.parametrize("name", ["laravel", "doctrine", "pg_query_params"])
def test_each_php_worker_logs_in_once(driver, libraries, shop, sql, name):
    with php_fpm(driver, libraries.ours, worker_env=shop | PATIENT) as server:
        assert len(order_from(php_page(server, name), sql)) <= 2


def test_php_workers_are_recycled_and_stop_cleanly(driver, libraries, shop, sql):
    """A worker that ends unloads its extensions, while the pool still holds a backend."""
    pool = {"pm.max_requests": 5}
    with php_fpm(driver, libraries.ours, worker_env=shop | PATIENT, pool=pool) as server:
        assert len(order_from(php_page(server, "laravel"), sql)) in {8, 9}
        server.process.send_signal(signal.SIGQUIT)
        assert server.process.wait(30) == 0
        log = server.log.read_text()
        assert "exited with code 0" in log
        assert "WARNING" not in log
    wait_for_no_backend(sql)


def test_an_idle_php_worker_gives_up_its_backend(driver, libraries, shop, sql):
    env = shop | SETTINGS | {"OXIPQ_POOL_IDLE": "300ms"}
    with php_fpm(driver, libraries.ours, worker_env=env) as server:
        order_from(php_page(server, "doctrine"), sql)
        workers = server.workers()
        wait_for_no_backend(sql)
        assert php_page(server, "doctrine")(1) == "customer-1 product-7 shelf-7 1\n"
        assert server.workers() == workers


def test_a_restart_of_the_database_between_requests_fails_none(driver, libraries, shop, tls_server):
    pool = {"pm.max_children": 1}
    with php_fpm(driver, libraries.ours, worker_env=shop | PATIENT, pool=pool) as server:
        before = php_page(server, "laravel")(1)
        tls_server.restart()
        assert php_page(server, "laravel")(1) == before


def test_a_php_request_finds_nothing_of_the_last(driver, libraries, shop):
    def sessions(library):
        pool = {"pm.max_children": 1}
        with php_fpm(driver, library, worker_env=shop | PATIENT, pool=pool) as server:
            left = "setting", "tenant", "table", "listener", "lock", "transaction", "nothing"
            return {server.get(UNTIDY, f"leave={what}") for what in left}

    clean = {'["\\"$user\\", public",null,null,0,0,0]\n'}
    assert sessions(libraries.ours) == sessions(libraries.stock) == clean


@pytest.mark.parametrize(("module", "threads"), [("psycopg", 2), ("psycopg2", 1)])
def test_gunicorn_forks_with_a_kept_backend(driver, libraries, shop, sql, home, module, threads):
    warm_up = "from bench.applications.django_shop import answer, application\nanswer(999)\n"
    (home / "warmed.py").write_text(warm_up)
    env = shop | PATIENT | {"DJANGO_DRIVER": module}
    options = "--preload", "--workers=2", f"--threads={threads}"
    with gunicorn(
        driver, libraries.ours, application="warmed:application", options=options, env=env
    ) as server:
        backends = order_from(lambda number: server.get(f"/order/{number}"), sql)
        assert len(backends) <= 2 * threads
        (masters,) = sql("SELECT backend FROM orders WHERE customer = 999")
        assert masters not in backends
        assert sql(f"SELECT state FROM pg_stat_activity WHERE pid = {masters}") == ["idle"]

        server.process.terminate()
        assert server.process.wait(30) == 0
        assert "ERROR" not in server.log.read_text()
    wait_for_no_backend(sql)
