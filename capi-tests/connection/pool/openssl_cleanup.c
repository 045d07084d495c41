/* A program that cleans OpenSSL up once it has finished its connections. */

#include "common.h"

#include <openssl/crypto.h>

static int keep_one_and_clean_up(const char *options)
{
    PGconn *conn = connect_expecting(false, options);
    int backend_pid = PQbackendPID(conn);

    CHECK_CONTAINS(PQsslAttribute(conn, "cipher"), "AES128-SHA256");
    check_value(conn, "SELECT 1", "1");
    PQfinish(conn);
    OPENSSL_cleanup();
    return backend_pid;
}

static void and_exits(void)
{
    keep_one_and_clean_up("");
}

static void and_goes_on(void)
{
    wait_until_gone(keep_one_and_clean_up("oxipq_pool_idle=20ms"));
}

SCENARIOS(SCENARIO(and_exits), SCENARIO(and_goes_on))
