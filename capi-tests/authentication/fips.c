/* Hashing passwords while OpenSSL's configuration forbids MD5. */

#include "support/test.h"

static void no_md5(void)
{
    PGconn *conn = connect_to_server();

    CHECK(!PQencryptPassword("pw", "u"));
    CHECK(!PQencryptPasswordConn(conn, "pw", "u", "md5"));
    CHECK_CONTAINS(PQerrorMessage(conn), "could not encrypt password");
    SHOW_STR(PQerrorMessage(conn));
    EXEC(conn, "SET password_encryption = md5");
    CHECK(!PQchangePassword(conn, "u", "pw"));
    SHOW_STR(PQerrorMessage(conn));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(no_md5))
