/* What the tests of failover and of the connect event need beyond login.c. */

#include "support/test.h"
#include "support/usage.h"

#include <poll.h>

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

/* Drops one connect while two addresses race, and lets another run to its end. */
static void racing(void)
{
    int before = count_descriptors();
    PGconn *conn = PQconnectStart(test_conninfo());

    while (strstr(PQerrorMessage(conn), "no answer") == NULL) {
        PostgresPollingStatusType next = PQconnectPoll(conn);
        CHECK(next == PGRES_POLLING_READING);
        poll(NULL, 0, 10);
    }
    CHECK(count_descriptors() >= before + 3);
    PQfinish(conn);
    CHECK_INT(count_descriptors(), before);

    conn = connect_to_server();
    CHECK_INT(count_descriptors(), before + 1);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(other_ways), SCENARIO(resetting), SCENARIO(racing))
