/* A long reply arrives whole, and the library waits only for the socket while it does. */

#include <time.h>

#include "support/test.h"

enum { ROWS = 20000, WIDTH = 1000 };

#define QUERY "SELECT repeat(chr(97 + n % 26), 1000) FROM generate_series(0, 19999) n"

/* While the client sleeps, a sender with a small buffer is blocked. */
static int sleeps;

int nanosleep(const struct timespec *time, struct timespec *left)
{
    (void) time, (void) left;
    sleeps++;
    return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
    (void) clock, (void) flags;
    return nanosleep(time, left);
}

static void check_row(const char *value, int row)
{
    CHECK_INT(strspn(value, (char[]){'a' + row % 26, 0}), WIDTH);
}

static void result(void)
{
    PGconn *conn = connect_to_server();
    PGresult *rows = CHECK_STATUS(PQexec(conn, QUERY), PGRES_TUPLES_OK);

    CHECK_INT(PQntuples(rows), ROWS);
    for (int row = 0; row < ROWS; row++)
        check_row(PQgetvalue(rows, row, 0), row);
    CHECK_INT(sleeps, 0);
    PQclear(rows);
    PQfinish(conn);
}

static void copy_out(void)
{
    PGconn *conn = connect_to_server();
    int rows = 0;

    PQclear(CHECK_STATUS(PQexec(conn, "COPY (" QUERY ") TO STDOUT"), PGRES_COPY_OUT));
    for (char *row; PQgetCopyData(conn, &row, 0) > 0; PQfreemem(row))
        check_row(row, rows++);
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_COMMAND_OK));
    CHECK_INT(rows, ROWS);
    CHECK_INT(sleeps, 0);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(result), SCENARIO(copy_out))
