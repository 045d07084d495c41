/* Silences that OXIPQ_REPLY_TIMEOUT=1s must allow. Each connection has to work afterwards. */

#include "cases.h"

#include <poll.h>

static void idle(PGconn *conn)
{
    EXEC(conn, "SELECT 1");
    drop(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR);
    sleep_for(PAST_THE_LIMIT);
}

static void listening(PGconn *conn)
{
    EXEC(conn, "LISTEN nobody");
    CHECK(PQconsumeInput(conn));
    CHECK_INT(PQsocketPoll(PQsocket(conn), 1, 0, PQgetCurrentTimeUSec() + PAST_THE_LIMIT * 1e6), 0);
}

static void trickling_reply(PGconn *conn)
{
    EXEC(conn, "SELECT repeat('x', 9000), pg_sleep(0.2) FROM generate_series(1, 8)");
}

static void unflushed_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1");
    CHECK(PQsendPipelineSync(conn));
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void pipeline_without_a_sync(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1");
    CHECK(PQflush(conn) == 0 && PQisBusy(conn));
    sleep_for(PAST_THE_LIMIT);
    CHECK(PQpipelineSync(conn));
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void aborted_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1 / 0");
    CHECK(PQsendFlushRequest(conn));
    drop_only(conn, PGRES_FATAL_ERROR);
    SEND(conn, "SELECT 1");
    CHECK(PQsendFlushRequest(conn));
    sleep_for(PAST_THE_LIMIT);
    CHECK(PQpipelineSync(conn));
    drop_only(conn, PGRES_PIPELINE_ABORTED);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void half_flushed_command(PGconn *conn)
{
    freeze(conn);
    CHECK(PQsetnonblocking(conn, 1) == 0 && send_huge(conn, 6 << 20));
    CHECK_INT(PQflush(conn), 1);
    thaw(PQbackendPID(conn));
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void unfinished_copy_in(PGconn *conn)
{
    begin_copy_in(conn);
    CHECK(PQputCopyData(conn, "row\n", 4) == 1 && PQflush(conn) == 0);
    sleep_for(PAST_THE_LIMIT);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drop_only(conn, PGRES_COMMAND_OK);
}

static void idle_after_a_copy_in(PGconn *conn)
{
    begin_copy_in(conn);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drop_only(conn, PGRES_COMMAND_OK);
    sleep_for(PAST_THE_LIMIT);
}

static void reply_left_in_the_socket(PGconn *conn)
{
    SEND(conn, "SELECT 1");
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void reply_read_but_not_parsed(PGconn *conn)
{
    SEND(conn, "SELECT 1");
    wait_for_socket(conn, POLLIN);
    CHECK(PQconsumeInput(conn));
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void slow_reader_of_large_rows(PGconn *conn)
{
    SEND(conn, "SELECT repeat('x', 300000) FROM generate_series(1, 5)");
    CHECK(PQsetSingleRowMode(conn));
    for (int row = 0; row < 5; row++) {
        drop(PQgetResult(conn), PGRES_SINGLE_TUPLE);
        sleep_for(row == 0 ? PAST_THE_LIMIT : 0);
    }
    drop_only(conn, PGRES_TUPLES_OK);
}

static void silent_replication_stream(PGconn *conn)
{
    PGconn *stream = connect_with("replication=true");
    PGresult *system = CHECK_STATUS(PQexec(stream, "IDENTIFY_SYSTEM"), PGRES_TUPLES_OK);
    char command[80], *data;

    snprintf(command, sizeof command, "START_REPLICATION %s", PQgetvalue(system, 0, 2));
    PQclear(system);
    drop(PQexec(stream, command), PGRES_COPY_BOTH);
    freeze(stream);
    for (double start = now(); now() - start < PAST_THE_LIMIT; sleep_for(0.05)) {
        CHECK(PQconsumeInput(stream));
        while (PQgetCopyData(stream, &data, 1) > 0)
            PQfreemem(data);
    }
    thaw(PQbackendPID(stream));
    PQfinish(stream);
    (void) conn;
}

static void keyword_wins(PGconn *conn)
{
    PGconn *unlimited = connect_with("oxipq_reply_timeout=0");

    EXEC(unlimited, "SELECT pg_sleep(1.6)");
    PQfinish(unlimited);
    (void) conn;
}

static void never_fires(void)
{
    RUN_CASES(true,
              CASE(idle), CASE(listening), CASE(trickling_reply), CASE(unflushed_pipeline),
              CASE(pipeline_without_a_sync), CASE(aborted_pipeline), CASE(half_flushed_command),
              CASE(unfinished_copy_in), CASE(idle_after_a_copy_in), CASE(reply_left_in_the_socket),
              CASE(reply_read_but_not_parsed), CASE(slow_reader_of_large_rows),
              CASE(silent_replication_stream), CASE(keyword_wins));
}

SCENARIOS(SCENARIO(never_fires))
