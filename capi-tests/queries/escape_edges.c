/* Escaping where a current server, or stock libpq, cannot go. */

#include "support/test.h"

static void before_hex_existed(void)
{
    PGconn *conn = connect_to_server();
    size_t size;
    unsigned char *escaped = PQescapeByteaConn(conn, (const unsigned char *) "a\n", 2, &size);

    CHECK_STR((char *) escaped, "a\\012");
    PQfreemem(escaped);
    PQfinish(conn);
}

/* Stock crashes on each of these. */
static void null_pointers(void)
{
    PGconn *conn = connect_to_server();
    char out[8] = "junk";
    size_t size;
    int error = 0;

    CHECK(!PQescapeLiteral(conn, NULL, 1) && !PQescapeIdentifier(conn, NULL, 1));
    CHECK(!PQescapeByteaConn(conn, NULL, 1, &size) && !PQescapeBytea(NULL, 1, &size));
    CHECK_INT(PQescapeStringConn(conn, out, NULL, 1, &error), 0);
    CHECK(error == 1 && out[0] == '\0');
    CHECK_INT(PQescapeString(NULL, "a", 1), 0);

    unsigned char *escaped = PQescapeBytea((const unsigned char *) "a", 1, NULL);
    CHECK_STR((char *) escaped, "a");
    PQfreemem(escaped);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(before_hex_existed), SCENARIO(null_pointers))
