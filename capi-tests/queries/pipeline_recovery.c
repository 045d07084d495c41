/* What docs/pipelines.md says that a cancel hits, and that a lost connection leaves behind. */

#include <unistd.h>

#include "support/pipeline.h"

#define BLOCKED_INSERT(id) "INSERT INTO done SELECT " id " FROM pg_advisory_xact_lock(1)"

/* Holds the lock that BLOCKED_INSERT waits for. */
static PGconn *observer;

static PGconn *start(void)
{
    observer = connect_to_server();
    EXEC(observer, "CREATE TABLE done (id int PRIMARY KEY); SELECT pg_advisory_lock(1)");

    PGconn *conn = connect_with("application_name=subject");
    enter_pipeline(conn);
    return conn;
}

static void wait_for_subjects(const char *condition, int count)
{
    char sql[200];

    snprintf(sql, sizeof sql,
             "SELECT FROM pg_stat_activity WHERE application_name = 'subject' AND %s", condition);
    for (int found = -1; found != count; usleep(2000)) {
        PGresult *result = CHECK_STATUS(PQexec(observer, sql), PGRES_TUPLES_OK);
        found = PQntuples(result);
        PQclear(result);
    }
}

static void expect_done(const char *ids)
{
    EXEC(observer, "SELECT pg_advisory_unlock_all()");
    wait_for_subjects("true", 0);

    PGresult *result = PQexec(observer, "SELECT ARRAY(SELECT id FROM done ORDER BY id)");
    CHECK_STR(PQgetvalue(result, 0, 0), ids);
    PQclear(result);
    PQfinish(observer);
}

static void cancel(PGconn *conn)
{
    PGcancelConn *request = PQcancelCreate(conn);

    CHECK(PQcancelBlocking(request));
    PQcancelFinish(request);
}

static void cancel_hits_the_running_command(void)
{
    PGconn *conn = start();

    SEND(conn, "INSERT INTO done VALUES (1)");
    CHECK(PQsendPipelineSync(conn));
    SEND(conn, "INSERT INTO done VALUES (2)");
    SEND(conn, BLOCKED_INSERT("3"));
    SEND(conn, "INSERT INTO done VALUES (4)");
    CHECK(PQsendPipelineSync(conn));
    SEND(conn, "INSERT INTO done VALUES (5)");
    CHECK(PQpipelineSync(conn));
    wait_for_subjects("wait_event_type = 'Lock'", 1);
    cancel(conn);

    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ERROR(conn, "57014");
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
    expect_done("{1,5}");
}

static void cancel_fails_the_rest_of_a_transaction(void)
{
    PGconn *conn = start();

    SEND(conn, "BEGIN");
    SEND(conn, BLOCKED_INSERT("1"));
    CHECK(PQsendPipelineSync(conn));
    SEND(conn, "INSERT INTO done VALUES (2)");
    CHECK(PQpipelineSync(conn));
    wait_for_subjects("wait_event_type = 'Lock'", 1);
    cancel(conn);

    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_ERROR(conn, "57014");
    EXPECT_SYNC(conn);
    EXPECT_ERROR(conn, "25P02");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
    expect_done("{}");
}

static void cancel_misses_what_is_not_running(void)
{
    PGconn *conn = start();

    SEND(conn, "INSERT INTO done VALUES (1)");
    CHECK(PQsendFlushRequest(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    SEND(conn, "INSERT INTO done VALUES (2)");
    wait_for_subjects("wait_event = 'ClientRead'", 1);
    cancel(conn);

    CHECK(PQpipelineSync(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
    expect_done("{1,2}");
}

static void a_result_is_not_a_commit(void)
{
    PGconn *conn = start();

    SEND(conn, "INSERT INTO done VALUES (1)");
    CHECK(PQsendFlushRequest(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PQfinish(conn);
    expect_done("{}");
}

static void abandon_an_insert(PGconn *conn)
{
    SEND(conn, BLOCKED_INSERT("9"));
    CHECK(PQpipelineSync(conn));
    wait_for_subjects("wait_event_type = 'Lock'", 1);
    PQfinish(conn);
}

static void closing_stops_nothing(void)
{
    abandon_an_insert(start());
    expect_done("{9}");
}

static void the_server_can_check_for_a_closed_connection(void)
{
    PGconn *conn = start();

    SEND(conn, "SET client_connection_check_interval = 10");
    CHECK(PQpipelineSync(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    abandon_an_insert(conn);
    wait_for_subjects("true", 0);
    expect_done("{}");
}

static void a_unique_key_waits_for_the_first_attempt(void)
{
    PGconn *first = start(), *second = connect_with("application_name=subject");

    SEND(first, "INSERT INTO done VALUES (1)");
    abandon_an_insert(first);
    enter_pipeline(second);
    SEND(second, "WITH new AS (INSERT INTO done VALUES (1) ON CONFLICT DO NOTHING RETURNING id) "
                 "SELECT count(*) FROM new");
    CHECK(PQpipelineSync(second));
    wait_for_subjects("wait_event_type = 'Lock'", 2);
    EXEC(observer, "SELECT pg_advisory_unlock_all()");
    EXPECT_VALUE(second, "0");
    EXPECT_SYNC(second);
    finish_pipeline(second);
    expect_done("{1,9}");
}

SCENARIOS(SCENARIO(cancel_hits_the_running_command), SCENARIO(cancel_misses_what_is_not_running),
          SCENARIO(cancel_fails_the_rest_of_a_transaction),
          SCENARIO(a_result_is_not_a_commit), SCENARIO(closing_stops_nothing),
          SCENARIO(the_server_can_check_for_a_closed_connection),
          SCENARIO(a_unique_key_waits_for_the_first_attempt))
