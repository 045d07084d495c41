/* The memory that stays in use. Each scenario prints the growth of the heap and the resident size. */

#include "support/pipeline.h"
#include "support/usage.h"

#include <poll.h>

#define HUGE_SIZE (100 * 1000 * 1000)

static void after_a_burst(void (*burst)(PGconn *, char *text))
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "SELECT 1");
    Usage before = current_usage();
    char *text = calloc(HUGE_SIZE + 1, 1);
    burst(conn, memset(text, 'x', HUGE_SIZE));
    free(text);
    EXEC(conn, "SELECT 1");
    print_growth(before);
    PQfinish(conn);
}

static void send_echo(PGconn *conn, const char *value)
{
    int length = HUGE_SIZE, binary = 1;

    CHECK(PQsendQueryParams(conn, "SELECT $1::bytea", 1, NULL, &value, &length, &binary, binary));
}

static void expect_echo(PGconn *conn, const char *value)
{
    PGresult *result = NEXT(conn, PGRES_TUPLES_OK);

    CHECK_INT(PQgetlength(result, 0, 0), HUGE_SIZE);
    CHECK(memcmp(PQgetvalue(result, 0, 0), value, HUGE_SIZE) == 0);
    PQclear(result);
    EXPECT_NULL(conn);
}

static void echo(PGconn *conn, char *text)
{
    send_echo(conn, text);
    expect_echo(conn, text);
}

/* Here the value passes through both buffers: the socket is soon full, and nothing is parsed. */
static void echo_through_buffers(PGconn *conn, char *text)
{
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    enter_pipeline(conn);
    send_echo(conn, text);
    CHECK(PQpipelineSync(conn));
    while (PQflush(conn) != 0)
        wait_for_socket(conn, POLLIN | POLLOUT);
    for (long start = current_usage().resident; current_usage().resident < start + HUGE_SIZE / 2;) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    expect_echo(conn, text);
    PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    CHECK(PQexitPipelineMode(conn));
}

static void send_long_query(PGconn *conn, char *text)
{
    CHECK(PQsendQuery(conn, memcpy(text, "--", 2)));
    PQclear(NEXT(conn, PGRES_EMPTY_QUERY));
    EXPECT_NULL(conn);
}

static void after_a_huge_value(void)
{
    after_a_burst(echo);
}

static void after_a_huge_value_in_a_pipeline(void)
{
    after_a_burst(echo_through_buffers);
}

static void after_a_huge_query(void)
{
    after_a_burst(send_long_query);
}

/* Arguments: a query, and how many of its results to keep. */
static void kept_results(void)
{
    enum { BATCH = 500 };
    PGconn *conn = connect_to_server();
    long count = number_argument(1);
    PGresult **results = calloc(count, sizeof *results);

    PQclear(CHECK_STATUS(PQprepare(conn, "", argument(0), 0, NULL), PGRES_COMMAND_OK));
    enter_pipeline(conn);
    Usage before = current_usage();
    for (long kept = 0; kept < count;) {
        for (int i = 0; i < BATCH; i++)
            CHECK(PQsendQueryPrepared(conn, "", 0, NULL, NULL, NULL, 0));
        CHECK(PQpipelineSync(conn));
        for (int i = 0; i < BATCH; i++) {
            CHECK((results[kept++] = PQgetResult(conn)) && !*PQerrorMessage(conn));
            EXPECT_NULL(conn);
        }
        PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    }
    print_growth(before);
    while (count > 0)
        PQclear(results[--count]);
    free(results);
    finish_pipeline(conn);
}

static PGconn *connect_and_fetch(const char *query)
{
    PGconn *conn = connect_to_server();
    PGresult *result = CHECK_STATUS(PQexec(conn, query), PGRES_TUPLES_OK);

    CHECK_INT(PQntuples(result) * PQgetlength(result, 0, 0), 1000 * 1000);
    PQclear(result);
    return conn;
}

/* Arguments: a query for a megabyte, and how many connections run it. */
static void idle_connections(void)
{
    long count = number_argument(1);
    PGconn *connections[count];

    /* What the first one loads and sets up is not a cost of each. */
    PQfinish(connect_and_fetch(argument(0)));
    Usage before = current_usage();
    for (long i = 0; i < count; i++)
        connections[i] = connect_and_fetch(argument(0));
    print_growth(before);
    while (count > 0)
        PQfinish(connections[--count]);
}

SCENARIOS(SCENARIO(after_a_huge_value), SCENARIO(after_a_huge_value_in_a_pipeline),
          SCENARIO(after_a_huge_query), SCENARIO(kept_results),
          SCENARIO(idle_connections))
