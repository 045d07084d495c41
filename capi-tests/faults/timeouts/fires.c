/* Waits that OXIPQ_REPLY_TIMEOUT=1s must end. */

#include "cases.h"

#include <libpq/libpq-fs.h>
#include <poll.h>

static void caller_that_polls(PGconn *conn)
{
    double start = frozen_at(conn);

    SEND(conn, "SELECT $1::int", "1");
    CHECK(!await_by_polling(conn));
    CHECK_TIMED_OUT(conn, start);
}

static void caller_that_never_sleeps(PGconn *conn)
{
    double start = frozen_at(conn);

    CHECK(PQsendPrepare(conn, "one", "SELECT 1", 0, NULL));
    while (PQconsumeInput(conn) && PQisBusy(conn))
        sleep_for(0.01);
    CHECK_TIMED_OUT(conn, start);
}

static void reply_that_stops_halfway(PGconn *conn)
{
    double start = now();

    drop(PQexec(conn, "SELECT repeat('x', 20000), pg_sleep(n) FROM unnest('{0,3}'::int[]) n"),
         PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void pipeline_with_results_to_hand_out(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1");
    CHECK(PQsendFlushRequest(conn) && PQflush(conn) == 0);
    wait_for_socket(conn, POLLIN);

    double start = frozen_at(conn);
    SEND(conn, "SELECT 2");
    CHECK(PQsendFlushRequest(conn) && PQflush(conn) == 0);
    while (PQconsumeInput(conn))
        wait_for_socket(conn, POLLIN);
    CHECK_TIMED_OUT(conn, start);
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void pipeline_that_keeps_sending(PGconn *conn)
{
    double start = frozen_at(conn);

    enter_pipeline(conn);
    while (PQsendQueryParams(conn, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0) &&
           PQpipelineSync(conn) && now() - start < LATEST)
        sleep_for(0.13);
    CHECK_TIMED_OUT(conn, start);
}

/* The kernel accepts each new command, but delivers none, as when the server's machine is gone. */
static void pipeline_that_fills_our_kernel(PGconn *conn)
{
    double start = frozen_at(conn);

    enter_pipeline(conn);
    for (int size = 400000; send_huge(conn, size) && PQpipelineSync(conn) && now() - start < LATEST;
         size = 1)
        sleep_for(0.13);
    CHECK_TIMED_OUT(conn, start);
}

static void blocked_write(PGconn *conn)
{
    double start = frozen_at(conn);

    CHECK_INT(send_huge(conn, sizeof huge), 0);
    CHECK_TIMED_OUT(conn, start);
}

static void blocked_write_that_polls(PGconn *conn)
{
    double start = frozen_at(conn);
    int flushed;

    CHECK(PQsetnonblocking(conn, 1) == 0 && send_huge(conn, sizeof huge));
    while ((flushed = PQflush(conn)) == 1)
        wait_for_socket(conn, POLLOUT);
    CHECK_INT(flushed, -1);
    CHECK_TIMED_OUT(conn, start);
}

static void blocked_copy_in(PGconn *conn)
{
    begin_copy_in(conn);

    double start = frozen_at(conn);
    while (PQputCopyData(conn, huge, 1000) == 1)
        continue;
    CHECK_TIMED_OUT(conn, start);
}

static void end_of_copy_in(PGconn *conn)
{
    begin_copy_in(conn);

    double start = frozen_at(conn);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drop_only(conn, PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void copy_out(PGconn *conn)
{
    char *row;
    int length;

    drop(PQexec(conn, "COPY (SELECT repeat('x', 9000), generate_series(1, 100000)) TO STDOUT"),
         PGRES_COPY_OUT);

    double start = frozen_at(conn);
    while ((length = PQgetCopyData(conn, &row, 0)) > 0)
        PQfreemem(row);
    CHECK_INT(length, -2);
    CHECK_TIMED_OUT(conn, start);
}

static void large_object(PGconn *conn)
{
    EXEC(conn, "BEGIN");
    int object = lo_open(conn, lo_create(conn, 0), INV_WRITE);
    CHECK(object >= 0);

    double start = frozen_at(conn);
    CHECK_INT(lo_write(conn, object, "x", 1), -1);
    CHECK_TIMED_OUT(conn, start);
}

static void after_a_reset(PGconn *conn)
{
    for (int round = 0; round < 2; round++) {
        int backend = PQbackendPID(conn);

        simple_query(conn);
        thaw(backend);
        PQreset(conn);
        EXEC(conn, "SELECT 1");
    }
}

static void fires(void)
{
    RUN_CASES(false,
              CASE(simple_query), CASE(caller_that_polls), CASE(caller_that_never_sleeps),
              CASE(reply_that_stops_halfway), CASE(pipeline_with_results_to_hand_out),
              CASE(pipeline_that_keeps_sending), CASE(pipeline_that_fills_our_kernel),
              CASE(blocked_write), CASE(blocked_write_that_polls), CASE(blocked_copy_in),
              CASE(end_of_copy_in), CASE(copy_out), CASE(large_object), CASE(after_a_reset));
}

SCENARIOS(SCENARIO(fires))
