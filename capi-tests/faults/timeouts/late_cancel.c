/* Cancel requests that a proxy holds up, or that the server does not act on. */

#include "common.h"

#include <unistd.h>

#define JUST_TOO_LONG "SELECT pg_sleep(1.4)"
#define GRACE 5.0

static void check_unanswered(PGconn *conn, PGresult *result, double start)
{
    CHECK_INT(PQresultStatus(result), PGRES_FATAL_ERROR);
    PQclear(result);
    CHECK_CONTAINS(PQerrorMessage(conn),
                   "could not receive data from server: Connection timed out\n"
                   "\tA command ran for 1s, the limit set by OXIPQ_QUERY_TIMEOUT or oxipq_query_timeout.\n"
                   "\tThe request to cancel it went unanswered.\n");
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    CHECK(now() - start >= LIMIT + GRACE);
}

static void is_cancelled(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    CHECK_CANCELLED(PQexec(conn, FOR_EVER), start);
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

static void ends_by_itself(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, JUST_TOO_LONG);
    PQfinish(conn);
}

static void next_command_waits(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, JUST_TOO_LONG);
    EXEC(conn, "SELECT pg_sleep(0.1)");
    PQfinish(conn);
}

/* The end of a cancel is no event on the socket, so the command must not be left in the buffer. */
static void next_command_of_an_event_loop_waits(void)
{
    PGconn *conn = connect_to_server();

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    EXEC(conn, JUST_TOO_LONG);
    SEND(conn, "SELECT pg_sleep(0.1)");
    CHECK(await_by_polling(conn));
    drop_only(conn, PGRES_TUPLES_OK);
    PQfinish(conn);
}

/* The cancel is the parent's. */
static void next_command_of_a_child_waits(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, JUST_TOO_LONG);
    pid_t child = fork();
    if (child == 0) {
        EXEC(conn, "SELECT pg_sleep(0.1)");
        _exit(0);
    }
    await_child(child);
    PQfinish(conn);
}

/* The server's next client may be given the same backend. */
static void next_client(void)
{
    ends_by_itself();

    PGconn *next = connect_with("oxipq_query_timeout=0");
    EXEC(next, "SELECT pg_sleep(2)");
    PQfinish(next);
}

static void next_command_is_never_sent(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    EXEC(conn, JUST_TOO_LONG);
    check_unanswered(conn, PQexec(conn, "SELECT 1"), start);
    PQfinish(conn);
}

static void command_goes_on(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    check_unanswered(conn, PQexec(conn, "SELECT pg_sleep(15)"), start);
    PQfinish(conn);
}

static void rows_go_on(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    check_unanswered(
        conn, PQexec(conn, "SELECT repeat('x', 9000), pg_sleep(0.1) FROM generate_series(1, 200)"), start);
    PQfinish(conn);
}

static void frozen_backend(void)
{
    PGconn *conn = connect_to_server();
    double start = frozen_at(conn);

    check_unanswered(conn, PQexec(conn, "SELECT 1"), start);
    PQfinish(conn);
}

/* Under OXIPQ_REPLY_TIMEOUT=1s. The cancel is held up for longer than the error may take. */
static void error_does_not_wait(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    drop(PQexec(conn, "SELECT pg_sleep(15)"), PGRES_FATAL_ERROR);
    PQfinish(conn);
    CHECK(now() - start < LATEST);
}

SCENARIOS(SCENARIO(is_cancelled), SCENARIO(ends_by_itself), SCENARIO(next_command_waits),
          SCENARIO(next_command_of_an_event_loop_waits), SCENARIO(next_command_of_a_child_waits),
          SCENARIO(next_client), SCENARIO(next_command_is_never_sent), SCENARIO(command_goes_on),
          SCENARIO(rows_go_on), SCENARIO(frozen_backend), SCENARIO(error_does_not_wait))
