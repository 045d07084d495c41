/* What a service does with the library, for runs under a filter of system calls. */

#include <poll.h>
#include <sys/mman.h>

#include "support/test.h"

static PGconn *connect_by_polling(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;

    while (status == PGRES_POLLING_WRITING || status == PGRES_POLLING_READING) {
        wait_for_socket(conn, status == PGRES_POLLING_WRITING ? POLLOUT : POLLIN);
        status = PQconnectPoll(conn);
    }
    CHECK_STR(PQerrorMessage(conn), "");
    return conn;
}

static void fetch(PGconn *conn, const char *sql, int rows)
{
    PGresult *result = CHECK_STATUS(PQexecParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0),
                                    PGRES_TUPLES_OK);

    CHECK_INT(PQntuples(result), rows);
    PQclear(result);
}

static void large_results(void)
{
    PGconn *conn = connect_to_server();

    for (int i = 0; i < 2; i++) {
        fetch(conn, "SELECT repeat('x', 100) FROM generate_series(1, 50000)", 50000);
        fetch(conn, "SELECT repeat('x', 5000000)", 1);
    }
    PQfinish(conn);
}

static void a_days_work(void)
{
    PGconn *conn = connect_by_polling();
    PGcancelConn *cancel = PQcancelCreate(conn);

    CHECK(PQcancelBlocking(cancel));
    PQcancelFinish(cancel);
    PQreset(conn);
    for (int i = 0; i < 10; i++) {
        EXEC(conn, "BEGIN");
        fetch(conn, "SELECT pg_sleep(0.002)", 1);
        EXEC(conn, "COMMIT");
    }
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR));

    CHECK(PQsendQuery(conn, "SELECT pg_sleep(0.02)"));
    while (PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_TUPLES_OK));
    PQfinish(conn);
    large_results();
}

/* It is not in the group. */
static void call_mincore(void)
{
    unsigned char resident;

    CHECK_INT(mincore(NULL, 0, &resident), 0);
}

SCENARIOS(SCENARIO(large_results), SCENARIO(a_days_work), SCENARIO(call_mincore))
