/* Cancels after the first argument's file has replaced the second's, which holds the roots. */

#include "support/test.h"

static void cancel(void)
{
    PGconn *conn = connect_to_server();
    PGcancelConn *request = PQcancelCreate(conn);

    CHECK_INT(rename(argument(0), argument(1)), 0);
    CHECK(!PQcancelBlocking(request));
    SHOW_STR(PQcancelErrorMessage(request));
    PQcancelFinish(request);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(cancel))
