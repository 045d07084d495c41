/* Refuses each allocation of two requests in turn. Nothing aborts, and nothing passes on. */

#include "support/intercept/heap.h"
#include "support/test.h"

static void request(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    PGresult *result = PQexec(conn, "SHOW application_name");

    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        CHECK_STR(PQgetvalue(result, 0, 0), "");
        CHECK_STR(PQparameterStatus(conn, "application_name"), "");
    } else {
        CHECK(was_refused());
    }
    PQclear(result);
    PQclear(PQexec(conn, "SET application_name = used"));
    PQfinish(conn);
}

static void sweep(void)
{
    for (long after = 0;; after++) {
        PGconn *conn = connect_to_server();

        /* This empties the pool, so the first request dials. */
        EXEC(conn, "ALTER ROLE ALL RESET work_mem");
        PQfinish(conn);
        begin_shortage((Shortage){.after = after});
        request();
        request();
        if (!end_shortage())
            break;
        request();
    }
}

SCENARIOS(SCENARIO(sweep))
