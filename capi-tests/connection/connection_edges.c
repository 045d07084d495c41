/* Calls on which stock libpq crashes, or fails without saying why. */

#include "support/test.h"

#include <sys/resource.h>

static void null_options(void)
{
    PGconn *conns[] = {PQconnectdb(NULL), PQconnectStart(NULL), PQconnectdbParams(NULL, NULL, 0),
                       PQconnectStartParams(NULL, NULL, 1)};

    for (size_t i = 0; i < LENGTH(conns); i++) {
        CHECK_INT(PQstatus(conns[i]), CONNECTION_BAD);
        CHECK_CONTAINS(PQerrorMessage(conns[i]), "\n");
        PQfinish(conns[i]);
    }
    CHECK_INT(PQping(NULL), PQPING_NO_ATTEMPT);
}

static void null_credentials(void)
{
    PGconn *conn = connect_to_server();

    CHECK(!PQencryptPassword(NULL, "user") && !PQencryptPassword("password", NULL));
    CHECK(!PQencryptPasswordConn(conn, NULL, "user", "md5"));
    CHECK_STR(PQerrorMessage(conn), "password is a null pointer\n");
    CHECK(!PQchangePassword(conn, NULL, "password"));
    CHECK_STR(PQerrorMessage(conn), "user name is a null pointer\n");
    PQfinish(conn);
}

static void null_cancel_arguments(void)
{
    CHECK_INT(PQcancelPoll(NULL), PGRES_POLLING_FAILED);
    PQcancelReset(NULL);
    CHECK(!PQcancel(NULL, NULL, 256));
}

static void no_descriptors_left(void)
{
    struct rlimit before;

    CHECK_INT(getrlimit(RLIMIT_NOFILE, &before), 0);
    CHECK_INT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, before.rlim_max}), 0);
    PGconn *conn = PQconnectdb(test_conninfo());
    CHECK_CONTAINS(PQerrorMessage(conn), "could not create socket: Too many open files");

    CHECK_INT(setrlimit(RLIMIT_NOFILE, &before), 0);
    PQreset(conn);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(null_options), SCENARIO(null_credentials), SCENARIO(null_cancel_arguments),
          SCENARIO(no_descriptors_left))
