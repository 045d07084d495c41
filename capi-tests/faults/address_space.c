/* What does not fit under RLIMIT_AS is an error, after which the connection still works. */

#include "support/pipeline.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ROOM = 8 << 20, TOO_MUCH = 3 * ROOM };

#define MANY_ROWS "SELECT repeat('x', 1000) FROM generate_series(1, 24000)"
#define HUGE_VALUE "SELECT repeat('x', 24 << 20)"

static PGconn *connect_and_limit(void)
{
    PGconn *conn = connect_to_server();
    FILE *sizes = fopen("/proc/self/statm", "r");
    rlim_t pages;

    CHECK(sizes && fscanf(sizes, "%lu", &pages) == 1);
    fclose(sizes);
    rlim_t limit = pages * getpagesize() + ROOM;
    CHECK_INT(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    return conn;
}

static void check_no_memory(PGresult *result)
{
    CHECK_STATUS(result, PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQresultErrorMessage(result), "out of memory");
    CHECK_INT(PQntuples(result), 0);
    PQclear(result);
}

/* Half of the room is to be had again, so what failed has been given back. */
static void check_still_works(PGconn *conn)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT repeat('x', 4 << 20)"), PGRES_TUPLES_OK);

    CHECK_INT(PQgetlength(result, 0, 0), ROOM / 2);
    PQclear(result);
    PQfinish(conn);
}

static void many_rows(void)
{
    PGconn *conn = connect_and_limit();

    check_no_memory(PQexec(conn, MANY_ROWS));
    check_still_works(conn);
}

static void one_huge_value(void)
{
    PGconn *conn = connect_and_limit();

    check_no_memory(PQexec(conn, HUGE_VALUE));
    CHECK(PQsendQuery(conn, HUGE_VALUE) && PQsetSingleRowMode(conn));
    while (PQisBusy(conn))
        CHECK(wait_for_socket(conn, POLLIN) && PQconsumeInput(conn));
    check_no_memory(PQgetResult(conn));
    check_still_works(conn);
}

static void in_a_pipeline(void)
{
    PGconn *conn = connect_and_limit();

    enter_pipeline(conn);
    SEND(conn, MANY_ROWS);
    SEND(conn, HUGE_VALUE);
    SEND(conn, "SELECT 42");
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < 2; i++) {
        check_no_memory(PQgetResult(conn));
        EXPECT_NULL(conn);
    }
    EXPECT_VALUE(conn, "42");
    EXPECT_SYNC(conn);
    CHECK(PQexitPipelineMode(conn));
    check_still_works(conn);
}

static void huge_arguments(void)
{
    char *text = calloc(TOO_MUCH + 1, 1);
    const char *values[] = {memset(text, 'x', TOO_MUCH)};
    PGconn *conn = connect_and_limit();

    CHECK(!PQescapeLiteral(conn, text, TOO_MUCH));
    CHECK_STR(PQerrorMessage(conn), "out of memory\n");
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK(!PQsendQueryParams(conn, "SELECT length($1)", 1, NULL, values, NULL, NULL, 0));
    CHECK_CONTAINS(PQerrorMessage(conn), "cannot allocate memory");
    check_still_works(conn);
}

/* These cannot be left out without a word, and so they cost the connection. */
static void check_lost(PGconn *conn)
{
    CHECK_CONTAINS(PQerrorMessage(conn), "cannot allocate memory for input buffer");
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQreset(conn);
    check_still_works(conn);
}

static void huge_copy_row(void)
{
    PGconn *conn = connect_and_limit();
    char *row;

    PQclear(CHECK_STATUS(PQexec(conn, "COPY (" HUGE_VALUE ") TO STDOUT"), PGRES_COPY_OUT));
    CHECK_INT(PQgetCopyData(conn, &row, 0), -2);
    check_lost(conn);
}

static void huge_notice(void)
{
    PGconn *conn = connect_and_limit();
    const char *sql = "DO $$BEGIN RAISE NOTICE '%', repeat('x', 24 << 20); END$$";

    PQclear(CHECK_STATUS(PQexec(conn, sql), PGRES_FATAL_ERROR));
    check_lost(conn);
}

SCENARIOS(SCENARIO(many_rows), SCENARIO(one_huge_value), SCENARIO(in_a_pipeline),
          SCENARIO(huge_arguments), SCENARIO(huge_copy_row), SCENARIO(huge_notice))
