/* Narrow rows, for a count of the instructions that each takes. */

#include "support/pipeline.h"

#include <poll.h>

/* Arguments: how many rows, and whether to read them as an event loop does. */
static void fetch(void)
{
    PGconn *conn = connect_to_server();

    SEND(conn, "SELECT generate_series(1, $1::int)", argument(0));
    while (number_argument(1) && PQisBusy(conn))
        CHECK(wait_for_socket(conn, POLLIN) && PQconsumeInput(conn));

    PGresult *result = NEXT(conn, PGRES_TUPLES_OK);
    CHECK_INT(PQntuples(result), number_argument(0));
    PQclear(result);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(fetch))
