/* OXIPQ_MAX_RESULT_BYTES: an error in place of the result, and memory that stays near the limit. */

#include "support/pipeline.h"
#include "support/usage.h"

#include <poll.h>

#define LIMIT "8000000"
/* The rows' last block and their index, the input buffer, and the library's code as it is first run. */
#define SLACK (5 * MEGABYTE)

#define ROWS(count) "SELECT repeat('x', 1000) FROM generate_series(1, " #count ")"
#define MANY_ROWS ROWS(40000)
#define HUGE_VALUE "SELECT repeat('x', 40000000)"

static long peak_at_start;

static PGconn *connect_with_limit(void)
{
    setenv("OXIPQ_MAX_RESULT_BYTES", LIMIT, 1);
    PGconn *conn = connect_to_server();

    EXEC(conn, "SELECT 1");
    peak_at_start = peak_resident();
    return conn;
}

static void check_refused(PGresult *result)
{
    CHECK_STR(PQresultErrorMessage(CHECK_STATUS(result, PGRES_FATAL_ERROR)),
              "query result is larger than the " LIMIT " bytes that OXIPQ_MAX_RESULT_BYTES allows\n");
    CHECK_INT(PQntuples(result), 0);
    PQclear(result);
}

static void expect_refused(PGconn *conn)
{
    check_refused(PQgetResult(conn));
    EXPECT_NULL(conn);
}

static void finish_usable(PGconn *conn)
{
    long growth = peak_resident() - peak_at_start;

    if (growth > atol(LIMIT) + SLACK)
        FAIL("memory grew by %ld bytes", growth);
    SEND(conn, "SELECT 'usable'");
    EXPECT_VALUE(conn, "usable");
    PQfinish(conn);
}

static void refuse(const char *query)
{
    PGconn *conn = connect_with_limit();

    check_refused(PQexec(conn, query));
    finish_usable(conn);
}

static void many_rows(void)
{
    refuse(MANY_ROWS);
}

/* Such a row takes nothing but its place in the index. */
static void many_empty_rows(void)
{
    refuse("SELECT FROM generate_series(1, 1100000)");
}

static void many_large_rows(void)
{
    refuse("SELECT repeat('x', 1000000) FROM generate_series(1, 40)");
}

static void one_huge_value(void)
{
    refuse(HUGE_VALUE);
}

static void each_result_has_the_whole_limit(void)
{
    PGconn *conn = connect_with_limit();

    CHECK(PQsendQuery(conn, ROWS(4000) ";" ROWS(4000) "; SELECT repeat('x', 7900000)"));
    for (int i = 0; i < 3; i++) {
        PGresult *result = NEXT(conn, PGRES_TUPLES_OK);
        CHECK(PQresultMemorySize(result) <= (size_t) atol(LIMIT));
        PQclear(result);
    }
    EXPECT_NULL(conn);
    PQfinish(conn);
}

static void row_modes_stream_any_amount(void)
{
    PGconn *conn = connect_with_limit();

    for (int chunk = 1; chunk <= 1000; chunk *= 1000) {
        SEND(conn, MANY_ROWS);
        CHECK(chunk == 1 ? PQsetSingleRowMode(conn) : PQsetChunkedRowsMode(conn, chunk));
        for (int rows = 0; rows < 40000; rows += chunk)
            PQclear(NEXT(conn, chunk == 1 ? PGRES_SINGLE_TUPLE : PGRES_TUPLES_CHUNK));
        EXPECT_ONLY(conn, PGRES_TUPLES_OK);
    }
    finish_usable(conn);
}

static void one_row_or_chunk_is_limited(void)
{
    PGconn *conn = connect_with_limit();

    SEND(conn, "SELECT repeat('x', size) FROM unnest('{1, 40000000, 1}'::int[]) AS size");
    CHECK(PQsetSingleRowMode(conn));
    EXPECT(conn, PGRES_SINGLE_TUPLE);
    expect_refused(conn);
    SEND(conn, MANY_ROWS);
    CHECK(PQsetChunkedRowsMode(conn, 30000));
    expect_refused(conn);
    finish_usable(conn);
}

/* The server knows nothing of the refusal, so it goes on with the later commands. */
static void in_a_pipeline(void)
{
    PGconn *conn = connect_with_limit();

    enter_pipeline(conn);
    SEND(conn, MANY_ROWS);
    SEND(conn, "SELECT 'between'");
    SEND(conn, HUGE_VALUE);
    CHECK(PQpipelineSync(conn));
    expect_refused(conn);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_ON);
    EXPECT_VALUE(conn, "between");
    expect_refused(conn);
    EXPECT_SYNC(conn);
    CHECK(PQexitPipelineMode(conn));
    finish_usable(conn);
}

/* A write that is blocked has to read, and nothing is parsed meanwhile. */
static void behind_a_blocked_write(void)
{
    enum { FILLERS = 30000 };
    static char filler[1000];

    memset(filler, 'x', sizeof filler - 1);
    PGconn *conn = connect_with_limit();
    enter_pipeline(conn);
    SEND(conn, HUGE_VALUE);
    SEND(conn, ROWS(200000));
    for (int i = 0; i < FILLERS; i++)
        SEND(conn, "SELECT length($1)", filler);
    CHECK(PQpipelineSync(conn));

    expect_refused(conn);
    /* A row mode comes too late for the rows that were dropped, and must not hide their loss. */
    CHECK(PQsetSingleRowMode(conn));
    PGresult *result;
    while (PQresultStatus(result = PQgetResult(conn)) == PGRES_SINGLE_TUPLE)
        PQclear(result);
    check_refused(result);
    EXPECT_NULL(conn);
    for (int i = 0; i < FILLERS; i++) {
        result = NEXT(conn, PGRES_TUPLES_OK);
        CHECK_STR(PQgetvalue(result, 0, 0), "999");
        PQclear(result);
        EXPECT_NULL(conn);
    }
    EXPECT_SYNC(conn);
    CHECK(PQexitPipelineMode(conn));
    /* The rows that may wait beyond the limit, and the fillers' replies. */
    peak_at_start += 8 * MEGABYTE;
    finish_usable(conn);
}

static void the_server_completes_the_statement(void)
{
    PGconn *conn = connect_with_limit();

    EXEC(conn, "CREATE TEMP TABLE kept (n int)");
    check_refused(
        PQexec(conn, "INSERT INTO kept SELECT generate_series(1, 9000) RETURNING repeat('x', 1000)"));
    CHECK(PQsendQuery(conn, MANY_ROWS "; SELECT count(*) FROM kept"));
    check_refused(PQgetResult(conn));
    EXPECT_VALUE(conn, "9000");
    PQfinish(conn);
}

static void under_an_event_loop(void)
{
    const char *queries[] = {MANY_ROWS, HUGE_VALUE};
    PGconn *conn = connect_with_limit();

    for (size_t i = 0; i < LENGTH(queries); i++) {
        SEND(conn, queries[i]);
        while (PQisBusy(conn)) {
            wait_for_socket(conn, POLLIN);
            CHECK(PQconsumeInput(conn));
        }
        expect_refused(conn);
    }
    finish_usable(conn);
}

static void after_a_reset(void)
{
    PGconn *conn = connect_with_limit();

    unsetenv("OXIPQ_MAX_RESULT_BYTES");
    PQreset(conn);
    check_refused(PQexec(conn, HUGE_VALUE));
    finish_usable(conn);
}

static void it_is_off_by_default(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, HUGE_VALUE);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(many_rows), SCENARIO(many_empty_rows), SCENARIO(many_large_rows),
          SCENARIO(one_huge_value), SCENARIO(each_result_has_the_whole_limit),
          SCENARIO(row_modes_stream_any_amount), SCENARIO(one_row_or_chunk_is_limited),
          SCENARIO(in_a_pipeline), SCENARIO(behind_a_blocked_write),
          SCENARIO(the_server_completes_the_statement), SCENARIO(under_an_event_loop),
          SCENARIO(after_a_reset), SCENARIO(it_is_off_by_default))
