/* A connection that is reset, or loses its server, in the middle of something. */

#include <poll.h>
#include <sys/socket.h>

#include "support/pipeline.h"

static void send_a_query(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "SELECT pg_sleep(60)"));
}

static void take_one_of_many_rows(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "SELECT generate_series(1, 10000000)") && PQsetSingleRowMode(conn));
    EXPECT(conn, PGRES_SINGLE_TUPLE);
}

static void receive_part_of_a_large_row(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "SELECT repeat('x', 20000000)"));
    for (int reads = 0; reads < 3 && PQisBusy(conn); reads++)
        CHECK(wait_for_socket(conn, POLLIN) && PQconsumeInput(conn));
}

static void gather_copy_data(PGconn *conn)
{
    EXEC(conn, "CREATE TEMP TABLE t (n int)");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN));
    CHECK_INT(PQputCopyData(conn, "1\n", 2), 1);
}

static void read_half_a_line(PGconn *conn)
{
    char line[4];
    PQclear(CHECK_STATUS(PQexec(conn, "COPY (SELECT 'a long line' FROM generate_series(1, 2000)) "
                                      "TO STDOUT"), PGRES_COPY_OUT));
    CHECK_INT(PQgetline(conn, line, sizeof line), 1);
}

static void abort_a_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1 / 0");
    SEND(conn, "SELECT 'skipped'");
    CHECK(PQflush(conn) == 0);
    EXPECT(conn, PGRES_FATAL_ERROR);
}

static void gather_a_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT pg_sleep(60)");
    CHECK(PQsendPipelineSync(conn));
}

static void (*const beginnings[])(PGconn *) = {
    send_a_query,     take_one_of_many_rows, receive_part_of_a_large_row, gather_copy_data,
    read_half_a_line, abort_a_pipeline,      gather_a_pipeline,
};

static PGconn *connect_briefly(void)
{
    return connect_with("options='-c client_connection_check_interval=50'");
}

static void expect_a_fresh_start(PGconn *conn)
{
    char line[8];
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_OFF);
    CHECK_STR(PQerrorMessage(conn), "");
    EXPECT_NULL(conn);

    CHECK(PQsendQuery(conn, "SELECT 'whole'"));
    EXPECT_VALUE(conn, "whole");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY (SELECT 'line') TO STDOUT"), PGRES_COPY_OUT));
    CHECK_INT(PQgetline(conn, line, sizeof line), 0);
    CHECK_STR(line, "line");
    CHECK_INT(PQendcopy(conn), 0);
    print_and_clear(CHECK_STATUS(PQexec(conn, "SELECT mistake"), PGRES_FATAL_ERROR));
}

static void reset_leaves_nothing_behind(void)
{
    PGconn *conn = connect_briefly();
    for (size_t i = 0; i < LENGTH(beginnings); i++) {
        beginnings[i](conn);
        PQreset(conn);
        expect_a_fresh_start(conn);
    }
    PQfinish(conn);
}

/* How much had arrived depends on timing, so only the ending is checked. */
static void the_end_of_the_stream_ends_everything(void)
{
    PGconn *conn = connect_briefly();
    for (size_t i = 0; i < LENGTH(beginnings); i++) {
        beginnings[i](conn);
        CHECK(shutdown(PQsocket(conn), SHUT_RDWR) == 0);
        while (PQconsumeInput(conn))
            continue;
        CHECK_INT(PQstatus(conn), CONNECTION_BAD);
        CHECK_CONTAINS(PQerrorMessage(conn), "server closed the connection unexpectedly");

        ExecStatusType last = PGRES_EMPTY_QUERY;
        for (int nulls = 0; nulls < 2;) {
            PGresult *result = PQgetResult(conn);
            nulls = result ? 0 : nulls + 1;
            last = result ? PQresultStatus(result) : last;
            PQclear(result);
        }
        CHECK(last == PGRES_FATAL_ERROR || last == PGRES_PIPELINE_ABORTED);
        CHECK_INT(PQisBusy(conn), 0);
        PQreset(conn);
        expect_a_fresh_start(conn);
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(reset_leaves_nothing_behind), SCENARIO(the_end_of_the_stream_ends_everything))
