/* Calls that fail on an odd but well-formed reply. Stock leaves their error message empty. */

#include "support/test.h"

static void password_algorithm(void)
{
    PGconn *conn = connect_to_server();

    CHECK(!PQencryptPasswordConn(conn, "password", "user", NULL));
    CHECK_STR(PQerrorMessage(conn), "unexpected shape of result set returned for SHOW\n");
    PQfinish(conn);
}

static void short_write(void)
{
    PGconn *conn = connect_to_server();

    CHECK_INT(lo_import(conn, argument(0)), InvalidOid);
    CHECK_CONTAINS(PQerrorMessage(conn), "did not write all of the data");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(password_algorithm), SCENARIO(short_write))
