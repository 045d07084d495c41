/* The SQL of a walk. No answer depends on the time, a process id or an OID, even in its length. */

#ifndef STATEMENTS_H
#define STATEMENTS_H

static const char *const fruitful[] = {
    "SELECT 1 AS one",
    "SELECT n, repeat('x', n) AS x, nullif(n, 2) FROM generate_series(1, 5) n",
    "SELECT generate_series(1, 4)",
    "SELECT generate_series(1, 6), 'tail'",
    "VALUES (1, NULL), (2, 'b'), (3, '')",
    "SELECT 'none' WHERE false",
    "SELECT FROM generate_series(1, 2)",
    "SELECT repeat('wide', 300), ''",
    "",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "ROLLBACK",
    "INSERT INTO items VALUES (1), (2)",
    "DELETE FROM items RETURNING n",
    "DECLARE portal CURSOR WITH HOLD FOR SELECT generate_series(1, 9) AS n",
    "SET application_name = 'first'",
    "SET application_name = 'second'",
    "NOTIFY channel, 'payload'",
    "SELECT noisy(n) FROM generate_series(1, 3) n",
    "DO $$ BEGIN RAISE WARNING 'careful' USING DETAIL = 'detail', HINT = 'hint'; END $$",
};

static const char *const failing[] = {
    "SELECT 6 / n FROM generate_series(3, 0, -1) n",
    "SELECT 1,\n  no_such_column",
    "SELEC 1",
    "SELECT noisy(-1)",
    "FETCH 2 FROM portal",
    /* These fail only at the commit, so in a pipeline the error answers the sync. */
    "INSERT INTO deferred VALUES (1), (1)",
    "INSERT INTO deferred VALUES (2), (2) RETURNING n",
};

/* An error in the extended protocol, and several results in the simple one. */
static const char *const multiple[] = {
    "SELECT 1; SELECT generate_series(1, 3)",
    "SELECT 1; SELECT 1 / 0; SELECT 3",
    "SET application_name = 'third'; NOTIFY channel; SELECT noisy(2)",
    "COPY (SELECT 1) TO STDOUT; SELECT 'after'",
    "SELECT 'before'; COPY items FROM STDIN; COPY items FROM STDIN",
};

static const char *const copying[] = {
    "COPY items FROM STDIN",
    "COPY items FROM STDIN",
    "COPY (SELECT n, noisy(n) FROM generate_series(1, 3) n) TO STDOUT",
    "COPY (SELECT 6 / n FROM generate_series(2, 0, -1) n) TO STDOUT",
    "COPY (SELECT 1, 2) TO STDOUT (FORMAT binary)",
    "COPY (SELECT WHERE false) TO STDOUT",
};

static const char *const with_parameter[] = {
    "SELECT $1::text AS echo",
    "SELECT generate_series(1, length($1))",
    "SELECT $1::int",
};

/* The rest is for walks with the speed settings on. */

static const char *const repeated[] = {
    "SELECT * FROM shapes ORDER BY 1",
    "SELECT * FROM shapes WHERE a = $1",
    "SELECT * FROM shapes WHERE a = $1",
    "INSERT INTO shapes (a) VALUES ($1) RETURNING *",
    "DELETE FROM shapes WHERE a = $1",
    "SELECT 14 / $1, noisy(1)",
    "SELECT 'now'::timestamptz = now() AS is_fresh",
    "SELECT '2020-01-02 03:04'::timestamptz AT TIME ZONE 'UTC', '1/2/03'::date",
    /* With "0" this is cancelled while it runs. */
    "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(30) WHERE $1 = 0",
};

static const char *const transactional[] = {
    "BEGIN",
    "BEGIN",
    "BEGIN",
    "begin isolation level repeatable read;",
    "START TRANSACTION READ ONLY",
    "COMMIT",
    "COMMIT",
    "ROLLBACK",
    "ROLLBACK",
    "ROLLBACK",
    "SAVEPOINT here",
    "ROLLBACK TO here",
};

static const char *const changing[] = {
    "ALTER TABLE shapes ADD extra int",
    "ALTER TABLE shapes DROP extra",
    "ALTER TABLE shapes ALTER a TYPE text",
    "ALTER TABLE shapes ALTER a TYPE int USING length(a::text)",
    "CREATE TEMP TABLE shapes ON COMMIT DROP AS SELECT 1.5 AS a",
    "DISCARD ALL",
    "DEALLOCATE ALL",
    "DEALLOCATE a",
    "SET search_path = other, public",
    "SET LOCAL search_path = other, public",
    "SELECT set_config('search_path', 'other, public', true)",
    "RESET search_path",
    "SET TimeZone = 'Asia/Tokyo'",
    "SET DateStyle = 'ISO, DMY'",
};

#endif
