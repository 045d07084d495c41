/* What a connection attempt leaves behind. */

#include <poll.h>

#include "support/heap.h"

/* The argument is the end of the password. */
static void password_is_wiped(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());

    CHECK(PQconnectionUsedPassword(conn) && is_on_heap(argument(0)));
    PQconninfoFree(PQconninfo(conn));
    PQfinish(conn);
    CHECK(!is_on_heap(argument(0)));
}

/* Drivers tidy up like this whatever the status. Notices go to stderr. */
static void drain_after_failure(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());

    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    do {
        CHECK(!PQisBusy(conn) && !PQgetResult(conn) && !PQnotifies(conn));
        CHECK_INT(poll(&(struct pollfd) {.fd = PQsocket(conn), .events = POLLIN}, 1, -1), 1);
    } while (PQconsumeInput(conn));
    SHOW_STR(PQerrorMessage(conn));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(password_is_wiped), SCENARIO(drain_after_failure))
