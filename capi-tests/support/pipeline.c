#include "pipeline.h"

#include <poll.h>

void send_at(const char *file, int line, PGconn *conn, const char *const *sql_and_parameters)
{
    const char *const *values = sql_and_parameters + 1;
    int count = 0;

    while (values[count])
        count++;
    if (PQsendQueryParams(conn, *sql_and_parameters, count, NULL, values, NULL, NULL, 0) != 1)
        fail_at(file, line, "could not send: %s", PQerrorMessage(conn));
}

static void expect_end_at(const char *file, int line, PGconn *conn)
{
    if (PQgetResult(conn))
        fail_at(file, line, "the command gave a second result");
}

void expect_value_at(const char *file, int line, PGconn *conn, const char *value)
{
    PGresult *result = check_status(file, line, PQgetResult(conn), PGRES_TUPLES_OK);

    check_int(file, line, "the number of rows", PQntuples(result), 1);
    check_str(file, line, "the value", PQgetvalue(result, 0, 0), value);
    PQclear(result);
    expect_end_at(file, line, conn);
}

void expect_error_at(const char *file, int line, PGconn *conn, const char *sqlstate)
{
    PGresult *result = check_status(file, line, PQgetResult(conn), PGRES_FATAL_ERROR);

    check_str(file, line, "the SQLSTATE", PQresultErrorField(result, PG_DIAG_SQLSTATE), sqlstate);
    print_and_clear(result);
    expect_end_at(file, line, conn);
}

void check_error(PGresult *result, const char *sqlstate)
{
    CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), sqlstate);
    PQclear(result);
}

void enter_pipeline(PGconn *conn)
{
    CHECK_INT(PQenterPipelineMode(conn), 1);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_ON);
}

void finish_pipeline(PGconn *conn)
{
    EXPECT_NULL(conn);
    CHECK_INT(PQexitPipelineMode(conn), 1);
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_OFF);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    PQfinish(conn);
}

void exchange(PGconn *conn, bool more_to_send)
{
    int unsent = PQflush(conn);

    CHECK(unsent >= 0);
    /* A flush that blocks also reads, and the socket does not announce what it has read. */
    if (!more_to_send && !PQisBusy(conn))
        return;
    wait_for_socket(conn, unsent || more_to_send ? POLLIN | POLLOUT : POLLIN);
    if (!PQconsumeInput(conn))
        FAIL("%s", PQerrorMessage(conn));
}
