#include "test.h"

#include <errno.h>
#include <poll.h>

const char *test_conninfo(void)
{
    const char *conninfo = getenv("TEST_CONNINFO");

    if (!conninfo)
        FAIL("TEST_CONNINFO is not set");
    return conninfo;
}

static void print_notice(void *unused, const char *message)
{
    (void) unused;
    print_string("notice", message);
}

PGconn *connect_with(const char *options)
{
    char *conninfo;

    CHECK(asprintf(&conninfo, "%s %s", test_conninfo(), options) > 0);
    PGconn *conn = PQconnectdb(conninfo);
    free(conninfo);
    if (PQstatus(conn) != CONNECTION_OK)
        FAIL("%s", PQerrorMessage(conn));
    PQsetNoticeProcessor(conn, print_notice, NULL);
    return conn;
}

PGconn *connect_to_server(void)
{
    return connect_with("");
}

void exec_at(const char *file, int line, PGconn *conn, const char *sql)
{
    PGresult *result = PQexec(conn, sql);

    if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
        fail_at(file, line, "%s failed: %s", sql, PQerrorMessage(conn));
    PQclear(result);
}

void start_trace(PGconn *conn)
{
    PQtrace(conn, stdout);
    PQsetTraceFlags(conn, PQTRACE_SUPPRESS_TIMESTAMPS | PQTRACE_REGRESS_MODE);
}

int wait_for_socket(PGconn *conn, int events)
{
    struct pollfd socket = {.fd = PQsocket(conn), .events = events};

    CHECK(socket.fd >= 0);
    while (poll(&socket, 1, -1) < 0)
        CHECK_INT(errno, EINTR);
    return socket.revents;
}

void wait_for_backend(PGconn *conn, const char *event, PGconn *observer)
{
    char sql[100];

    snprintf(sql, sizeof sql, "SELECT FROM pg_stat_get_activity(%d) WHERE wait_event = '%s'",
             PQbackendPID(conn), event);
    for (int rows = 0; rows == 0;) {
        PGresult *result = CHECK_STATUS(PQexec(observer, sql), PGRES_TUPLES_OK);
        rows = PQntuples(result);
        PQclear(result);
    }
}
