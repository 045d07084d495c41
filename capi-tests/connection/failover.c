/* What the tests of failover and of the connect event need beyond login.c. */

#include "support/test.h"

static void other_ways(void)
{
    PQfinish(PQconnectStart(test_conninfo()));

    PGconn *conn = connect_to_server();
    PQreset(conn);
    PGcancelConn *cancel = PQcancelCreate(conn);
    CHECK(PQcancelBlocking(cancel));
    PQcancelFinish(cancel);
    PQfinish(conn);
}

/* Prints the port that is reached, and resets for each line of standard input. */
static void resetting(void)
{
    PGconn *conn = connect_to_server();

    for (;;) {
        CHECK_INT(PQstatus(conn), CONNECTION_OK);
        printf("%s\n", PQport(conn));
        fflush(stdout);
        if (getchar() == EOF)
            break;
        PQreset(conn);
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(other_ways), SCENARIO(resetting))
