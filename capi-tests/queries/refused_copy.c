/* A COPY IN that goes on long after the server has refused it. */

#include <poll.h>
#include <sys/ioctl.h>

#include "support/pipeline.h"

enum { ROW = 1000, ROWS = 100000 };

static int notices;

static void count_notice(void *unused, const PGresult *notice)
{
    (void) unused;
    CHECK_CONTAINS(PQresultErrorMessage(notice), "row seen");
    notices++;
}

static void put_rows(PGconn *conn, int count)
{
    static char row[ROW] = "1\t";

    memset(row + 2, 'x', ROW - 3);
    row[ROW - 1] = '\n';
    while (count--)
        CHECK_INT(PQputCopyData(conn, row, ROW), 1);
}

static void await_input(PGconn *conn)
{
    CHECK_INT(poll(&(struct pollfd){.fd = PQsocket(conn), .events = POLLIN}, 1, 30000), 1);
}

/* Returns once the server has answered a bad row, with that answer unread. */
static PGconn *refused(bool is_extended, const char *setup)
{
    const char *sql = "COPY t FROM STDIN";
    PGconn *conn = connect_to_server();

    PQsetNoticeReceiver(conn, count_notice, NULL);
    EXEC(conn, "BEGIN");
    EXEC(conn, "CREATE TEMP TABLE t (n int, v text)");
    EXEC(conn, setup);
    PQclear(CHECK_STATUS(is_extended ? PQexecParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0)
                                     : PQexec(conn, sql),
                         PGRES_COPY_IN));
    put_rows(conn, 3);
    CHECK_INT(PQputCopyData(conn, "bad\trow\n", 8), 1);
    CHECK_INT(PQflush(conn), 0);
    /* Pgpool-II passes on nothing until the COPY has ended. */
    if (!getenv("IS_POOLED"))
        await_input(conn);
    return conn;
}

static void expect_the_error(PGconn *conn)
{
    PGresult *result = NEXT(conn, PGRES_FATAL_ERROR);

    CHECK_CONTAINS(PQresultErrorMessage(result), "line 4");
    print_and_clear(result);
    EXPECT_NULL(conn);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
    EXEC(conn, "ROLLBACK");

    /* The next COPY loses nothing. */
    EXEC(conn, "BEGIN");
    EXEC(conn, "CREATE TEMP TABLE t (n int, v text)");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN));
    put_rows(conn, 3000);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    result = NEXT(conn, PGRES_COMMAND_OK);
    CHECK_STR(PQcmdTuples(result), "3000");
    PQclear(result);
    PQfinish(conn);
}

static void send_the_rest(PGconn *conn)
{
    put_rows(conn, ROWS);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    expect_the_error(conn);
}

static void simple(void)
{
    send_the_rest(refused(false, "RESET work_mem"));
}

static void extended(void)
{
    send_the_rest(refused(true, "RESET work_mem"));
}

static void nonblocking(void)
{
    PGconn *conn = refused(false, "RESET work_mem");

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    send_the_rest(conn);
}

static void behind_notices(void)
{
    send_the_rest(refused(false, "CREATE FUNCTION pg_temp.tell() RETURNS trigger LANGUAGE plpgsql"
                                 " AS $$BEGIN RAISE NOTICE 'row seen'; RETURN NEW; END$$;"
                                 "CREATE TRIGGER tell BEFORE INSERT ON t"
                                 " FOR EACH ROW EXECUTE FUNCTION pg_temp.tell()"));
    CHECK_INT(notices, 3);
}

static void traced(void)
{
    PGconn *conn = refused(false, "RESET work_mem");

    put_rows(conn, 3000);
    CHECK_INT(PQconsumeInput(conn), 1);
    start_trace(conn);
    put_rows(conn, 5);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PQuntrace(conn);
    expect_the_error(conn);
}

/* So slowly that the socket is never full, and stock reads nothing. The caller may then wait for
 * the socket before it asks for the result. */
static void send_the_rest_slowly(PGconn *conn)
{
    int unsent;

    for (int i = 0; i < ROWS / 2 / 16; i++) {
        put_rows(conn, 16);
        CHECK_INT(PQflush(conn), 0);
        while (ioctl(PQsocket(conn), TIOCOUTQ, &unsent) == 0 && unsent > 200000)
            poll(NULL, 0, 1);
    }
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    await_input(conn);
    CHECK_INT(PQconsumeInput(conn), 1);
    expect_the_error(conn);
}

static void slow_and_simple(void)
{
    send_the_rest_slowly(refused(false, "RESET work_mem"));
}

static void slow_and_extended(void)
{
    send_the_rest_slowly(refused(true, "RESET work_mem"));
}

/* The server ends the session meanwhile. */
static void terminated(void)
{
    char sql[64];
    PGconn *conn = refused(false, "RESET work_mem"), *other = connect_to_server();

    put_rows(conn, 3000);
    snprintf(sql, sizeof sql, "SELECT pg_terminate_backend(%d, 30000)", PQbackendPID(conn));
    PQclear(CHECK_STATUS(PQexec(other, sql), PGRES_TUPLES_OK));
    for (int i = 0; PQputCopyData(conn, (char[ROW]){0}, ROW) == 1; i++) {
        CHECK(i < 30000);
        poll(NULL, 0, 1);
    }
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQfinish(conn);
    PQfinish(other);
}

SCENARIOS(SCENARIO(simple), SCENARIO(extended), SCENARIO(nonblocking), SCENARIO(behind_notices),
          SCENARIO(traced), SCENARIO(slow_and_simple), SCENARIO(slow_and_extended),
          SCENARIO(terminated))
