"""URIs as consoles and other drivers write them."""

import pytest

from support.options import SETTLED, shown

URI = "postgresql://ann:pw@db:7/shop"
IGNORED = [
    "supa=base-pooler.x",
    "pgbouncer=true",
    "connection_limit=1",
    "uselibpqcompat=true",
    "pool_timeout=10",
    "pool_max_conns=4",
    "pool_min_conns=1",
    "prepareThreshold=0",
    "statement_cache_size=0",
    "prepared_statement_cache_size=0",
    "workaround=supabase-pooler.vercel",
]


@pytest.fixture
def options(program):
    return program("connection/options")


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        (f'"{URI}"', URI),
        (f"'{URI}?sslmode=require'\r\n", f"{URI}?sslmode=require"),
        (f"{URI}?options=-csearch_path=app", f"{URI}?options=-csearch_path%3Dapp"),
        (f"{URI}?options=-ca=1%20-cb=2&port=8", f"{URI}?options=-ca%3D1%20-cb%3D2&port=8"),
        (f"{URI}?ssl=require", f"{URI}?sslmode=require"),
        (f"{URI}?sslmode=disable&ssl=verify-ca", f"{URI}?sslmode=verify-ca"),
        (f"{URI}?sslmode=verify-full&ssl=require", f"{URI}?sslmode=verify-full"),
        (f"{URI}?{'&'.join(IGNORED)}", URI),
        (f"host=db ssl=true {' '.join(IGNORED)}", "host=db sslmode=require"),
    ],
)
def test_it_means_what_the_clean_form_does_on_stock(options, given, clean):
    got = shown(options.on_ours("string", given))
    assert got["error"] == SETTLED
    assert got == shown(options.on_stock("string", clean))


def test_keyword_arrays(options):
    given = [word for pair in ["ssl=require", *IGNORED] for word in pair.split("=")]
    got = shown(options.on_ours("pairs", "host", "db", *given))
    assert got == shown(options.on_stock("pairs", "host", "db", "sslmode", "require"))


@pytest.mark.parametrize(
    "query",
    ["ssl=false", "ssl=maybe", "sslaccept=strict", "Supa=x", "host=a=b", "sslmode=bad&ssl=require"],
)
def test_any_other_still_fails(options, query):
    assert shown(options.on_ours("string", f"{URI}?{query}"))["error"] != SETTLED


def test_no_verify_requires_tls(logins, tls_server, server):
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    conninfos = (each.conninfo(sslmode="no-verify") for each in [tls_server, server])
    with_tls, without = logins.on_ours(*conninfos, query=query)
    assert with_tls.answer == "t"
    assert "SSL was required" in without.error
