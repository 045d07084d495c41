#include "tour.h"

#include "support/pipeline.h"

#include <dirent.h>
#include <libpq/libpq-fs.h>
#include <sys/socket.h>

enum { LARGE = 200000 };

static const char zeroes[LARGE];

static void drop(PGresult *result, ExecStatusType status)
{
    PQclear(CHECK_STATUS(result, status));
}

void check_answers(PGconn *conn, int number)
{
    char text[16];
    const char *values[] = {text};

    snprintf(text, sizeof text, "%d", number);
    PGresult *result = PQexecParams(conn, "SELECT $1::int", 1, NULL, values, NULL, NULL, 0);
    CHECK_STR(PQgetvalue(CHECK_STATUS(result, PGRES_TUPLES_OK), 0, 0), text);
    PQclear(result);
}

/* The server does not read while it sleeps, so the socket fills up. */
static void wait_to_write(PGconn *conn, const char *sleep)
{
    const char *values[] = {zeroes};

    CHECK(PQenterPipelineMode(conn));
    SEND(conn, sleep);
    CHECK(PQsendQueryParams(conn, "SELECT length($1::bytea)", 1, NULL, values, (int[]){LARGE},
                            (int[]){1}, 0));
    CHECK(PQpipelineSync(conn));
    drop(PQgetResult(conn), PGRES_TUPLES_OK);
    EXPECT_NULL(conn);

    PGresult *result = NEXT(conn, PGRES_TUPLES_OK);
    CHECK_INT(atoi(PQgetvalue(result, 0, 0)), LARGE);
    PQclear(result);
    EXPECT_NULL(conn);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void wait_in_copy(PGconn *conn, const char *sleep)
{
    char sql[100], *row;

    drop(PQexec(conn, "CREATE TEMP TABLE t(a int); COPY t FROM STDIN"), PGRES_COPY_IN);
    CHECK(PQputCopyData(conn, "1\n", 2) == 1 && PQputCopyEnd(conn, NULL) == 1);
    drop(PQgetResult(conn), PGRES_COMMAND_OK);
    /* The notice pushes the start of the COPY out ahead of its row. */
    EXEC(conn, "CREATE FUNCTION pg_temp.flush() RETURNS void LANGUAGE plpgsql "
               "AS 'BEGIN RAISE NOTICE ''''; END'");
    snprintf(sql, sizeof sql, "COPY (SELECT a, pg_temp.flush(), (%s) FROM t) TO STDOUT", sleep);
    drop(PQexec(conn, sql), PGRES_COPY_OUT);
    CHECK_INT(PQgetCopyData(conn, &row, 0), 4);
    PQfreemem(row);
    CHECK_INT(PQgetCopyData(conn, &row, 0), -1);
    drop(PQgetResult(conn), PGRES_COMMAND_OK);
}

static void wait_to_cancel(Tour *tour)
{
    char message[256];

    tour->old_cancel = PQgetCancel(tour->conn);
    CHECK(PQcancel(tour->old_cancel, message, sizeof message));
    tour->cancel = PQcancelCreate(tour->conn);
    CHECK(PQcancelBlocking(tour->cancel));
}

static void ignore(void *unused, const char *message)
{
    (void) unused, (void) message;
}

void take_tour(Tour *tour, double seconds)
{
    char sleep[40];

    snprintf(sleep, sizeof sleep, "SELECT pg_sleep(%g)", seconds);
    PGconn *conn = tour->conn = PQconnectdb(test_conninfo());
    CHECK_STR(PQerrorMessage(conn), "");
    PQsetNoticeProcessor(conn, ignore, NULL);
    setsockopt(PQsocket(conn), SOL_SOCKET, SO_SNDBUF, &(int){LARGE / 8}, sizeof(int));
    EXEC(conn, sleep);
    wait_to_write(conn, sleep);
    wait_in_copy(conn, sleep);
    EXEC(conn, "BEGIN");
    CHECK(lo_open(conn, lo_creat(conn, 0), INV_READ) >= 0);
    wait_to_cancel(tour);
    PQreset(conn);
    check_answers(conn, 42);
    end_tour(tour);
}

void end_tour(Tour *tour)
{
    Tour held = *tour;

    PQfreeCancel(held.old_cancel);
    tour->old_cancel = NULL;
    tour->cancel = NULL;
    PQcancelFinish(held.cancel);
    tour->conn = NULL;
    PQfinish(held.conn);
}

int open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}
