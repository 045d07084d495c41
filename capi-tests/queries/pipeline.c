/* Pipeline mode, in the scenarios of PostgreSQL's libpq_pipeline whose traces are repeatable. */

#include "support/pipeline.h"

enum { INT4 = 23, TEXT = 25, NUMERIC = 1700 };

static PGconn *connect_and_maybe_trace(void)
{
    PGconn *conn = connect_to_server();

    if (!getenv("TEST_UNTRACED"))
        start_trace(conn);
    return conn;
}

static void check_query(PGconn *conn, const char *sql, const char *value)
{
    CHECK_INT(PQsendQuery(conn, sql), 1);
    EXPECT_VALUE(conn, value);
}

static void disallowed_in_pipeline(void)
{
    static const char synchronous[] =
        "synchronous command execution functions are not allowed in pipeline mode\n";
    PGconn *conn = connect_and_maybe_trace();

    CHECK_INT(PQpipelineSync(conn), 0);
    CHECK_STR(PQerrorMessage(conn), "cannot send pipeline when not in pipeline mode\n");
    CHECK_INT(PQsendPipelineSync(conn), 0);

    enter_pipeline(conn);
    CHECK(!PQexec(conn, "SELECT 1"));
    CHECK_STR(PQerrorMessage(conn), synchronous);
    CHECK(!PQexecParams(conn, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0));
    CHECK(!PQprepare(conn, "", "SELECT 1", 0, NULL));
    CHECK(!PQexecPrepared(conn, "", 0, NULL, NULL, NULL, 0));
    CHECK(!PQdescribePrepared(conn, "") && !PQdescribePortal(conn, ""));
    CHECK(!PQclosePrepared(conn, "") && !PQclosePortal(conn, ""));
    CHECK_STR(PQerrorMessage(conn), synchronous);
    CHECK_INT(PQsendQuery(conn, "SELECT 1"), 0);
    CHECK_STR(PQerrorMessage(conn), "PQsendQuery not allowed in pipeline mode\n");

    /* Entering and leaving twice is harmless. */
    enter_pipeline(conn);
    CHECK_INT(PQisBusy(conn), 0);
    CHECK_INT(PQexitPipelineMode(conn), 1);
    CHECK_INT(PQexitPipelineMode(conn), 1);

    CHECK_INT(PQsendQuery(conn, "SELECT 'outside'"), 1);
    CHECK_INT(PQenterPipelineMode(conn), 0);
    CHECK_STR(PQerrorMessage(conn), "cannot enter pipeline mode, connection not idle\n");
    EXPECT_VALUE(conn, "outside");
    finish_pipeline(conn);
}

static void simple_pipeline(void)
{
    PGconn *conn = connect_and_maybe_trace();

    enter_pipeline(conn);
    SEND(conn, "SELECT $1::int + 1", "41");
    CHECK_INT(PQexitPipelineMode(conn), 0);
    CHECK_STR(PQerrorMessage(conn), "cannot exit pipeline mode while busy\n");
    CHECK_INT(PQpipelineSync(conn), 1);
    EXPECT_VALUE(conn, "42");

    /* The sync's own result is still due. */
    CHECK_INT(PQexitPipelineMode(conn), 0);
    EXPECT_SYNC(conn);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_ON);
    finish_pipeline(conn);
}

static void multi_pipelines(void)
{
    static const char *const words[] = {"flushed", "held back", "flushed with the last"};
    PGconn *conn = connect_and_maybe_trace();

    enter_pipeline(conn);
    for (size_t i = 0; i < LENGTH(words); i++) {
        SEND(conn, "SELECT $1", words[i]);
        CHECK_INT(i == 1 ? PQsendPipelineSync(conn) : PQpipelineSync(conn), 1);
    }
    for (size_t i = 0; i < LENGTH(words); i++) {
        EXPECT_VALUE(conn, words[i]);
        CHECK_INT(PQexitPipelineMode(conn), 0);
        EXPECT_SYNC(conn);
    }

    /* Waiting for a result flushes what was held back. */
    SEND(conn, "SELECT 'never flushed'");
    CHECK_INT(PQsendPipelineSync(conn), 1);
    EXPECT_VALUE(conn, "never flushed");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

static void nosync(void)
{
    enum { QUERIES = 10 };
    PGconn *conn = connect_and_maybe_trace();

    enter_pipeline(conn);
    for (int i = 0; i < QUERIES; i++) {
        SEND(conn, "SELECT repeat($1, 3)", "ab");
        CHECK_INT(PQflush(conn), 0);
    }
    CHECK_INT(PQsendFlushRequest(conn), 1);
    for (int i = 0; i < QUERIES; i++)
        EXPECT_VALUE(conn, "ababab");
    finish_pipeline(conn);
}

static void pipeline_abort(void)
{
    static const char insert[] = "INSERT INTO items VALUES ($1)";
    PGconn *conn = connect_and_maybe_trace();

    EXEC(conn, "CREATE TEMP TABLE items (name text)");
    enter_pipeline(conn);
    SEND(conn, insert, "rolled back");
    SEND(conn, "SELECT no_such_function($1::int)", "1");
    SEND(conn, insert, "skipped");
    CHECK_INT(PQpipelineSync(conn), 1);
    SEND(conn, insert, "kept");
    CHECK_INT(PQpipelineSync(conn), 1);

    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ERROR(conn, "42883");
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_ABORTED);
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_ON);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);

    /* The extended protocol takes one statement at a time. */
    SEND(conn, "SELECT 1; SELECT 2");
    CHECK_INT(PQpipelineSync(conn), 1);
    EXPECT_ERROR(conn, "42601");
    EXPECT_SYNC(conn);

    /* An error may follow rows that have been handed out. */
    SEND(conn, "SELECT 6 / n FROM generate_series(2, 0, -1) n");
    CHECK_INT(PQpipelineSync(conn), 1);
    CHECK_INT(PQsetSingleRowMode(conn), 1);
    EXPECT(conn, PGRES_SINGLE_TUPLE);
    EXPECT(conn, PGRES_SINGLE_TUPLE);
    EXPECT_ERROR(conn, "22012");
    EXPECT_SYNC(conn);

    CHECK_INT(PQexitPipelineMode(conn), 1);
    check_query(conn, "SELECT string_agg(name, ',') FROM items", "kept");
    finish_pipeline(conn);
}

/* Between commands, and after the last, the connection is in a state of its own. */
static void pipeline_idle(void)
{
    PGconn *conn = connect_and_maybe_trace();

    enter_pipeline(conn);
    SEND(conn, "SELECT 'first'");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    EXPECT_VALUE(conn, "first");

    SEND(conn, "SELECT 'second'");
    CHECK_INT(PQexitPipelineMode(conn), 0);
    CHECK_CONTAINS(PQerrorMessage(conn), "cannot exit pipeline mode");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    EXPECT(conn, PGRES_TUPLES_OK);

    /* The NULL after the last result need not be collected. */
    CHECK_INT(PQexitPipelineMode(conn), 1);
    enter_pipeline(conn);
    SEND(conn, "SELECT pg_advisory_unlock(7)");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    EXPECT_VALUE(conn, "f");
    finish_pipeline(conn);
}

static void prepared(void)
{
    static const Oid types[] = {INT4, NUMERIC};
    PGconn *conn = connect_and_maybe_trace();

    enter_pipeline(conn);
    CHECK_INT(PQsendPrepare(conn, "sum", "SELECT $1 + $2 AS sum, 'x' AS tag", 2, types), 1);
    CHECK_INT(PQsendDescribePrepared(conn, "sum"), 1);
    CHECK_INT(PQsendQueryPrepared(conn, "sum", 2, (const char *[]){"1", "0.5"}, NULL, NULL, 0), 1);
    CHECK_INT(PQsendClosePrepared(conn, "sum"), 1);
    CHECK_INT(PQsendClosePrepared(conn, "never existed"), 1);
    CHECK_INT(PQsendDescribePrepared(conn, "sum"), 1);
    CHECK_INT(PQpipelineSync(conn), 1);

    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PGresult *description = NEXT(conn, PGRES_COMMAND_OK);
    CHECK_INT(PQnparams(description), 2);
    CHECK_INT(PQparamtype(description, 1), NUMERIC);
    CHECK_INT(PQnfields(description), 2);
    CHECK_INT(PQftype(description, 1), TEXT);
    print_and_clear(description);
    EXPECT_NULL(conn);
    EXPECT_VALUE(conn, "1.5");
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ERROR(conn, "26000");
    EXPECT_SYNC(conn);

    SEND(conn, "DECLARE numbers CURSOR WITH HOLD FOR SELECT 1 AS one");
    CHECK_INT(PQsendDescribePortal(conn, "numbers"), 1);
    CHECK_INT(PQsendClosePortal(conn, "numbers"), 1);
    CHECK_INT(PQsendDescribePortal(conn, "numbers"), 1);
    CHECK_INT(PQpipelineSync(conn), 1);

    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    description = NEXT(conn, PGRES_COMMAND_OK);
    CHECK_STR(PQfname(description, 0), "one");
    CHECK_INT(PQftype(description, 0), INT4);
    print_and_clear(description);
    EXPECT_NULL(conn);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ERROR(conn, "34000");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

static void expect_rows(PGconn *conn, ExecStatusType status, int rows)
{
    PGresult *result = NEXT(conn, status);

    CHECK_INT(PQntuples(result), rows);
    print_and_clear(result);
}

static void expect_last_rows(PGconn *conn, int rows)
{
    expect_rows(conn, PGRES_TUPLES_OK, rows);
    EXPECT_NULL(conn);
}

/* A row mode holds for the one command whose results come next. */
static void singlerow(void)
{
    static const char series[] = "SELECT generate_series(1, $1::int)";
    PGconn *conn = connect_and_maybe_trace();

    enter_pipeline(conn);
    CHECK_INT(PQsetSingleRowMode(conn), 0);
    SEND(conn, series, "2");
    SEND(conn, series, "3");
    SEND(conn, series, "5");
    SEND(conn, series, "0");
    CHECK_INT(PQpipelineSync(conn), 1);

    CHECK_INT(PQsetSingleRowMode(conn), 1);
    expect_rows(conn, PGRES_SINGLE_TUPLE, 1);
    CHECK_INT(PQsetChunkedRowsMode(conn, 2), 0);
    expect_rows(conn, PGRES_SINGLE_TUPLE, 1);
    expect_last_rows(conn, 0);

    expect_last_rows(conn, 3);

    CHECK_INT(PQsetChunkedRowsMode(conn, 0), 0);
    CHECK_INT(PQsetChunkedRowsMode(conn, 3), 1);
    expect_rows(conn, PGRES_TUPLES_CHUNK, 3);
    expect_rows(conn, PGRES_TUPLES_CHUNK, 2);
    expect_last_rows(conn, 0);

    CHECK_INT(PQsetSingleRowMode(conn), 1);
    expect_last_rows(conn, 0);

    CHECK_INT(PQsetSingleRowMode(conn), 0);
    EXPECT_SYNC(conn);

    /* Nor does it survive when the queue runs empty without a sync. */
    SEND(conn, series, "1");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    CHECK_INT(PQsetSingleRowMode(conn), 1);
    expect_rows(conn, PGRES_SINGLE_TUPLE, 1);
    expect_last_rows(conn, 0);
    SEND(conn, series, "2");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    expect_last_rows(conn, 2);
    finish_pipeline(conn);
}

/* A sync ends an aborted pipeline, but only ROLLBACK ends a failed transaction block. */
static void transaction(void)
{
    static const char insert[] = "INSERT INTO items VALUES ($1)";
    PGconn *conn = connect_and_maybe_trace();

    EXEC(conn, "CREATE TEMP TABLE items (name text)");
    enter_pipeline(conn);
    CHECK_INT(PQsendPrepare(conn, "undo", "ROLLBACK", 0, NULL), 1);
    SEND(conn, "BEGIN");
    SEND(conn, "SELECT 1 / 0");
    CHECK_INT(PQsendQueryPrepared(conn, "undo", 0, NULL, NULL, NULL, 0), 1);
    SEND(conn, insert, "skipped");
    CHECK_INT(PQpipelineSync(conn), 1);

    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ERROR(conn, "22012");
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);

    SEND(conn, insert, "refused");
    CHECK_INT(PQpipelineSync(conn), 1);
    CHECK_INT(PQsendQueryPrepared(conn, "undo", 0, NULL, NULL, NULL, 0), 1);
    SEND(conn, insert, "kept");
    CHECK_INT(PQpipelineSync(conn), 1);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_ACTIVE);

    EXPECT_ERROR(conn, "25P02");
    EXPECT_SYNC(conn);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);

    CHECK_INT(PQexitPipelineMode(conn), 1);
    check_query(conn, "SELECT string_agg(name, ',') FROM items", "kept");
    finish_pipeline(conn);
}

SCENARIOS(SCENARIO(disallowed_in_pipeline), SCENARIO(simple_pipeline), SCENARIO(multi_pipelines),
          SCENARIO(nosync), SCENARIO(pipeline_abort), SCENARIO(pipeline_idle), SCENARIO(prepared),
          SCENARIO(singlerow), SCENARIO(transaction))
