/* The scenarios of PostgreSQL's libpq_pipeline that open further connections. */

#include "support/pipeline.h"

static void cancel_from_handle(PGconn *conn)
{
    PGcancel *handle = PQgetCancel(conn);
    char error[256];

    if (!PQcancel(handle, error, sizeof error))
        FAIL("%s", error);
    PQfreeCancel(handle);
}

static void cancel_from_connection(PGconn *conn)
{
    CHECK_INT(PQrequestCancel(conn), 1);
}

static void cancel_blocking(PGconn *conn)
{
    PGcancelConn *request = PQcancelCreate(conn);

    if (!PQcancelBlocking(request))
        FAIL("%s", PQcancelErrorMessage(request));
    PQcancelFinish(request);
}

static void poll_until_sent(PGcancelConn *request)
{
    PostgresPollingStatusType state = PGRES_POLLING_WRITING;

    CHECK_INT(PQcancelStatus(request), CONNECTION_ALLOCATED);
    CHECK_INT(PQcancelStart(request), 1);
    while (state == PGRES_POLLING_READING || state == PGRES_POLLING_WRITING) {
        bool reading = state == PGRES_POLLING_READING;

        CHECK(PQsocketPoll(PQcancelSocket(request), reading, !reading, -1) > 0);
        state = PQcancelPoll(request);
    }
    CHECK_STR(PQcancelErrorMessage(request), "");
    CHECK_INT(state, PGRES_POLLING_OK);
    CHECK_INT(PQcancelStatus(request), CONNECTION_OK);
}

static void start_sleeping(PGconn *conn, PGconn *observer)
{
    SEND(conn, "SELECT pg_sleep(60)");
    SEND(conn, "SELECT 'skipped'");
    CHECK_INT(PQpipelineSync(conn), 1);
    wait_for_backend(conn, "PgSleep", observer);
}

static void expect_cancelled(PGconn *conn)
{
    EXPECT_ERROR(conn, "57014");
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
}

static void cancel(void)
{
    static void (*const ways[])(PGconn *) = {cancel_from_handle, cancel_from_connection,
                                             cancel_blocking};
    PGconn *conn = connect_to_server();
    PGconn *observer = connect_to_server();
    PGcancelConn *reused = PQcancelCreate(conn);

    start_trace(conn);
    enter_pipeline(conn);
    for (size_t i = 0; i < LENGTH(ways); i++) {
        start_sleeping(conn, observer);
        ways[i](conn);
        expect_cancelled(conn);
    }
    for (int use = 0; use < 2; use++) {
        start_sleeping(conn, observer);
        poll_until_sent(reused);
        expect_cancelled(conn);
        PQcancelReset(reused);
    }
    PQcancelFinish(reused);
    PQfinish(observer);
    finish_pipeline(conn);
}

static void check_protocol(const char *options, int version_on_18)
{
    PGconn *conn = connect_with(options);

    CHECK_INT(PQprotocolVersion(conn), 3);
    CHECK_INT(PQfullProtocolVersion(conn), PQserverVersion(conn) >= 180000 ? version_on_18 : 30000);
    start_trace(conn);
    enter_pipeline(conn);
    SEND(conn, "SELECT $1", options);
    CHECK_INT(PQpipelineSync(conn), 1);
    EXPECT_VALUE(conn, options);
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

static void protocol_version(void)
{
    char *conninfo;

    check_protocol("", 30000);
    check_protocol("max_protocol_version=3.0", 30000);
    check_protocol("max_protocol_version=3.2", 30002);
    check_protocol("max_protocol_version=latest", 30002);

    /* There never was a 3.1. */
    CHECK(asprintf(&conninfo, "%s max_protocol_version=3.1", test_conninfo()) > 0);
    PGconn *conn = PQconnectdb(conninfo);
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    CHECK_STR(PQerrorMessage(conn), "invalid max_protocol_version value: \"3.1\"\n");
    PQfinish(conn);
    free(conninfo);
}

SCENARIOS(SCENARIO(cancel), SCENARIO(protocol_version))
