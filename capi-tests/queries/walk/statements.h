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

#endif
