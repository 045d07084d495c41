/* The server ends an idle session, and each scenario prints the error of the next query. */

#include "support/test.h"

#include <poll.h>

static PGconn *ended_session(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "SET idle_session_timeout = 300");
    wait_for_socket(conn, POLLRDHUP);
    return conn;
}

static void print_error_of(PGconn *conn, PGresult *result)
{
    fputs(PQresultErrorMessage(CHECK_STATUS(result, PGRES_FATAL_ERROR)), stdout);
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQclear(result);
    PQfinish(conn);
}

static void by_exec(void)
{
    PGconn *conn = ended_session();
    print_error_of(conn, PQexec(conn, "SELECT 1"));
}

static void by_exec_params(void)
{
    PGconn *conn = ended_session();
    print_error_of(conn, PQexecParams(conn, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0));
}

static void by_consume_input(void)
{
    PGconn *conn = ended_session();

    CHECK(PQsendQuery(conn, "SELECT 1"));
    while (PQconsumeInput(conn))
        wait_for_socket(conn, POLLIN);
    fputs(PQerrorMessage(conn), stdout);
    PQfinish(conn);
}

static void ignore(void *unused, const char *message)
{
    (void) unused;
    (void) message;
}

/* A listener parses the error while it is idle, so it goes to the notice processor. */
static void by_a_listener(void)
{
    PGconn *conn = ended_session();

    PQsetNoticeProcessor(conn, ignore, NULL);
    while (PQconsumeInput(conn))
        CHECK(PQnotifies(conn) == NULL);
    fputs(PQerrorMessage(conn), stdout);
    PQfinish(conn);
}

/* Here the caller gets the server's error as a result, so nothing is added. */
static void by_get_result(void)
{
    PGconn *conn = ended_session();

    CHECK(PQsendQuery(conn, "SELECT 1"));
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR));
    print_error_of(conn, PQgetResult(conn));
}

SCENARIOS(SCENARIO(by_exec), SCENARIO(by_exec_params), SCENARIO(by_consume_input),
          SCENARIO(by_a_listener), SCENARIO(by_get_result))
