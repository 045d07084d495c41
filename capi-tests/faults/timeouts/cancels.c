/* What OXIPQ_QUERY_TIMEOUT=1s cancels, and what it spares. Each connection has to work afterwards. */

#include "cases.h"

#include <poll.h>

static void blocking_caller(PGconn *conn)
{
    for (int round = 0; round < 2; round++) {
        double start = now();

        CHECK_CANCELLED(PQexec(conn, FOR_EVER), start);
        CHECK_CONTAINS(PQerrorMessage(conn), "OXIPQ_QUERY_TIMEOUT");
    }
}

static void caller_that_polls(PGconn *conn)
{
    double start = now();

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    SEND(conn, "SELECT pg_sleep($1)", "100");
    CHECK(PQflush(conn) == 0 && await_by_polling(conn));
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXPECT_NULL(conn);
}

/* The clock is the command's own, even if the reply to BEGIN is still unread. */
static void in_a_transaction(PGconn *conn)
{
    for (int round = 0; round < 3; round++)
        EXEC(conn, round == 1 ? "COMMIT" : "BEGIN");
    sleep_for(0.7);

    double start = now();
    CHECK_CANCELLED(PQexec(conn, FOR_EVER), start);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
    EXEC(conn, "ROLLBACK");
}

static void rows_that_keep_coming(PGconn *conn)
{
    double start = now();

    CHECK_CANCELLED(
        PQexec(conn, "SELECT repeat('x', 9000), pg_sleep(0.1) FROM generate_series(1, 1000)"), start);
}

static void copy_out(PGconn *conn)
{
    double start = now();
    char *row;

    drop(PQexec(conn, "COPY (SELECT repeat('x', 9000), pg_sleep(0.1) FROM generate_series(1, 1000))"
                      " TO STDOUT"),
         PGRES_COPY_OUT);
    while (PQgetCopyData(conn, &row, 0) > 0)
        PQfreemem(row);
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXPECT_NULL(conn);
}

static void pipeline(PGconn *conn)
{
    double start = now();

    enter_pipeline(conn);
    SEND(conn, FOR_EVER);
    SEND(conn, "SELECT 1");
    CHECK(PQpipelineSync(conn));
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXPECT_NULL(conn);
    drop_only(conn, PGRES_PIPELINE_ABORTED);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void copy_in(PGconn *conn)
{
    double start = now();

    begin_copy_in(conn);
    /* The server sends its error at once, but the caller gets it at the end. */
    for (struct pollfd input = {.fd = PQsocket(conn), .events = POLLIN}; poll(&input, 1, 50) == 0;)
        CHECK(PQputCopyData(conn, "row\n", 4) == 1 && PQflush(conn) == 0);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXPECT_NULL(conn);
    CHECK_INT(ask_number(conn, "SELECT count(*) FROM sink"), 0);
}

static void slow_commit(PGconn *conn)
{
    EXEC(conn, "CREATE TEMP TABLE t (n int);"
               "CREATE FUNCTION pg_temp.slow() RETURNS trigger LANGUAGE plpgsql"
               " AS 'BEGIN PERFORM pg_sleep(100); END';"
               "CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON t INITIALLY DEFERRED"
               " FOR EACH ROW EXECUTE FUNCTION pg_temp.slow()");

    double start = now();
    CHECK_CANCELLED(PQexecParams(conn, "INSERT INTO t VALUES (1)", 0, NULL, NULL, NULL, NULL, 0), start);
}

static void cancel_that_is_caught_once(PGconn *conn)
{
    double start = now();

    CHECK_CANCELLED(PQexec(conn, "DO 'BEGIN PERFORM pg_sleep(100);"
                                 " EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(100); END'"),
                    start);
}

static void each_sync_has_its_own_clock(PGconn *conn)
{
    double start = now();

    enter_pipeline(conn);
    for (int i = 0; i < 3; i++) {
        SEND(conn, i < 2 ? FOR_EVER : "SELECT 1");
        CHECK(PQpipelineSync(conn));
    }
    for (int i = 0; i < 2; i++) {
        CHECK_CANCELLED(PQgetResult(conn), start + i * LIMIT);
        EXPECT_NULL(conn);
        drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    }
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

/* The cancel waits until the last command that went out is overdue too. */
static void pipeline_that_keeps_sending(PGconn *conn)
{
    int sent = 0;

    enter_pipeline(conn);
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    double last_write = now();
    for (bool is_held = false; sent == 0 || PQisBusy(conn); sleep_for(0.05)) {
        double before = now();

        SEND(conn, sent++ == 0 ? FOR_EVER : "SELECT 1");
        CHECK(PQpipelineSync(conn));
        is_held |= PQflush(conn) == 1;
        last_write = is_held ? last_write : before;
        CHECK(PQconsumeInput(conn));
    }
    CHECK_CANCELLED(PQgetResult(conn), last_write);
    EXPECT_NULL(conn);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    while (--sent > 0) {
        drop_only(conn, PGRES_TUPLES_OK);
        drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    }
    CHECK(PQexitPipelineMode(conn));
}

static void pipeline_whose_write_is_blocked(PGconn *conn)
{
    double start = now();

    enter_pipeline(conn);
    SEND(conn, FOR_EVER);
    CHECK(send_huge(conn, sizeof huge) && PQpipelineSync(conn));
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXPECT_NULL(conn);
    drop_only(conn, PGRES_PIPELINE_ABORTED);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

/* Under OXIPQ_STATEMENT_CACHE, a text that has been prepared before is not waited for. */
static void prepare_behind_a_lock(PGconn *conn)
{
    PGconn *migration = PQconnectdb(case_conninfo());
    char query[40], sql[80], name[2] = "a";

    snprintf(query, sizeof query, "TABLE locked_%d", PQbackendPID(conn));
    snprintf(sql, sizeof sql, "CREATE %s ()", query);
    EXEC(migration, sql);
    for (; name[0] < 'd'; name[0]++) {
        EXEC(conn, "BEGIN");
        drop(PQprepare(conn, name, query, 0, NULL), PGRES_COMMAND_OK);
        drop(PQexecPrepared(conn, name, 0, NULL, NULL, NULL, 0), PGRES_TUPLES_OK);
        EXEC(conn, "COMMIT");
    }
    snprintf(sql, sizeof sql, "BEGIN; DROP %s", query);
    EXEC(migration, sql);

    double start = now();
    PGresult *result = PQprepare(conn, name, query, 0, NULL);
    if (strstr(case_conninfo(), "oxipq_statement_cache")) {
        drop(result, PGRES_COMMAND_OK);
        result = PQexecPrepared(conn, name, 0, NULL, NULL, NULL, 0);
    }
    CHECK_CANCELLED(result, start);
    EXEC(migration, "COMMIT");
    PQfinish(migration);
}

static void many_short_commands(PGconn *conn)
{
    for (int i = 0; i < 15; i++)
        EXEC(conn, "SELECT pg_sleep(0.1)");
}

static void pipeline_whose_replies_lie_unread(PGconn *conn)
{
    enter_pipeline(conn);
    for (int i = 0; i < 15; i++) {
        SEND(conn, "SELECT pg_sleep(0.1)");
        CHECK(PQpipelineSync(conn));
    }
    sleep_for(PAST_THE_LIMIT);
    for (int i = 0; i < 15; i++) {
        drop_only(conn, PGRES_TUPLES_OK);
        drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    }
    CHECK(PQexitPipelineMode(conn));
}

static void reply_left_in_the_socket(PGconn *conn)
{
    SEND(conn, "SELECT 1");
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void servers_own_timeout_is_not_ours(PGconn *conn)
{
    double start = now();

    CHECK_CANCELLED(PQexec(conn, FOR_EVER), start);
    check_error(PQexec(conn, "SET LOCAL statement_timeout = 10; " FOR_EVER), "57014");
    CHECK(!strstr(PQerrorMessage(conn), "OXIPQ"));
}

static void keyword_wins(PGconn *conn)
{
    PGconn *unlimited = connect_with("oxipq_query_timeout=0");

    EXEC(unlimited, "SELECT pg_sleep(1.6)");
    PQfinish(unlimited);
    (void) conn;
}

#define COMMON_CASES \
    CASE(blocking_caller), CASE(caller_that_polls), CASE(in_a_transaction), \
        CASE(rows_that_keep_coming), CASE(copy_out), CASE(pipeline), CASE(many_short_commands)

static void through_a_pooler(void)
{
    RUN_CASES(true, COMMON_CASES);
}

static void direct(void)
{
    RUN_CASES(true, COMMON_CASES,
              CASE(copy_in), CASE(slow_commit), CASE(cancel_that_is_caught_once),
              CASE(each_sync_has_its_own_clock), CASE(pipeline_that_keeps_sending),
              CASE(pipeline_whose_write_is_blocked), CASE(pipeline_whose_replies_lie_unread),
              CASE(reply_left_in_the_socket), CASE(servers_own_timeout_is_not_ours),
              CASE(prepare_behind_a_lock), CASE(keyword_wins));
}

SCENARIOS(SCENARIO(direct), SCENARIO(through_a_pooler))
