/* Pipelines that outgrow every buffer, and pipelines whose server goes away. */

#include "support/pipeline.h"

#include <poll.h>

enum { TRAFFIC = 50 * 1000 * 1000, BYTEA = 17 };

/* Sends parameters for the server to echo. One buffer serves for all, overwritten each time. */
typedef struct {
    PGconn *conn;
    char *buffer;
    int size, total, sent, received;
} Echo;

static Echo start_echo(void)
{
    Echo echo = {.conn = connect_to_server(), .size = number_argument(0)};

    echo.total = (TRAFFIC + echo.size - 1) / echo.size;
    echo.buffer = malloc(echo.size);
    CHECK(echo.buffer);
    enter_pipeline(echo.conn);
    return echo;
}

static void fill(Echo *echo, int serial)
{
    seed_random(serial);
    for (int at = 0; at < echo->size; at += sizeof(uint64_t)) {
        uint64_t bits = random_bits();
        size_t left = echo->size - at;

        memcpy(echo->buffer + at, &bits, left < sizeof bits ? left : sizeof bits);
    }
}

static void send_next(Echo *echo)
{
    const char *value = echo->buffer;

    fill(echo, echo->sent++);
    CHECK_INT(PQsendQueryParams(echo->conn, "SELECT $1", 1, &(Oid){BYTEA}, &value, &echo->size,
                                &(int){1}, 1), 1);
    if (echo->sent == echo->total)
        CHECK_INT(PQpipelineSync(echo->conn), 1);
}

static void receive_next(Echo *echo)
{
    PGresult *result = NEXT(echo->conn, PGRES_TUPLES_OK);

    fill(echo, echo->received++);
    CHECK_INT(PQgetlength(result, 0, 0), echo->size);
    CHECK(memcmp(PQgetvalue(result, 0, 0), echo->buffer, echo->size) == 0);
    PQclear(result);
    EXPECT_NULL(echo->conn);
}

static void finish_echo(Echo *echo)
{
    EXPECT_SYNC(echo->conn);
    finish_pipeline(echo->conn);
    free(echo->buffer);
}

/* The caller reads nothing until all is sent, so the library must, or both sides would wait. */
static void echo_blocking(void)
{
    Echo echo = start_echo();

    while (echo.sent < echo.total)
        send_next(&echo);
    while (echo.received < echo.total)
        receive_next(&echo);
    finish_echo(&echo);
}

static void echo_nonblocking(void)
{
    enum { BURST = 8 * 1000 * 1000 };
    Echo echo = start_echo();

    CHECK_INT(PQsetnonblocking(echo.conn, 1), 0);
    while (echo.received < echo.total) {
        if (PQflush(echo.conn) == 0)
            for (int bytes = 0; bytes < BURST && echo.sent < echo.total; bytes += echo.size)
                send_next(&echo);
        exchange(echo.conn, echo.sent < echo.total);
        while (echo.received < echo.sent && !PQisBusy(echo.conn))
            receive_next(&echo);
    }
    finish_echo(&echo);
}

/* Returns once the backend has answered two commands, and has been killed during the third. */
static PGconn *killed_in_mid_pipeline(void)
{
    PGconn *conn = connect_to_server();
    PGconn *killer = connect_to_server();
    char *kill;

    enter_pipeline(conn);
    SEND(conn, "SELECT 'first'");
    CHECK_INT(PQsendPipelineSync(conn), 1);
    SEND(conn, "SELECT 'second'");
    SEND(conn, "SELECT pg_sleep(60)");
    SEND(conn, "SELECT 'never run'");
    CHECK_INT(PQpipelineSync(conn), 1);

    wait_for_backend(conn, "PgSleep", killer);
    CHECK(asprintf(&kill, "DO $$ BEGIN ASSERT pg_terminate_backend(%d, 60000); END $$",
                   PQbackendPID(conn)) > 0);
    EXEC(killer, kill);
    free(kill);
    PQfinish(killer);
    return conn;
}

static void expect_last_words(PGconn *conn)
{
    EXPECT_VALUE(conn, "first");
    EXPECT_SYNC(conn);
    EXPECT_VALUE(conn, "second");
    EXPECT_ERROR(conn, "57P01");
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);

    /* The sync is never answered. */
    EXPECT(conn, PGRES_FATAL_ERROR);
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    EXPECT_NULL(conn);
    EXPECT_NULL(conn);
    CHECK_INT(PQisBusy(conn), 0);
    CHECK_INT(PQflush(conn), -1);
    CHECK_INT(PQsendQueryParams(conn, "SELECT", 0, NULL, NULL, NULL, NULL, 0), 0);
    CHECK_CONTAINS(PQerrorMessage(conn), "no connection to the server\n");
    PQfinish(conn);
}

static void killed_then_waiting(void)
{
    expect_last_words(killed_in_mid_pipeline());
}

/* Here PQconsumeInput() meets the end with all results unparsed, which stock garbles. */
static void killed_then_polling(void)
{
    PGconn *conn = killed_in_mid_pipeline();

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    while (PQconsumeInput(conn))
        wait_for_socket(conn, POLLIN);
    CHECK_CONTAINS(PQerrorMessage(conn), "closed");
    expect_last_words(conn);
}

SCENARIOS(SCENARIO(echo_blocking), SCENARIO(echo_nonblocking), SCENARIO(killed_then_waiting),
          SCENARIO(killed_then_polling))
