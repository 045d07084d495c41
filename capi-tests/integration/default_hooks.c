/*
 * The default hooks, called by name. The OAuth and TLS programs also take their addresses, which
 * binds them at load time and so hides their calls from the record of calls.
 */

#include "support/test.h"

static void auth_data(void)
{
    PGoauthBearerRequest request = {0};

    CHECK_INT(PQdefaultAuthDataHook(PQAUTHDATA_OAUTH_BEARER_TOKEN, NULL, &request), 0);
    CHECK(!request.token && !request.async && !request.cleanup);
}

static void key_passphrase(void)
{
    char buffer[16] = "stale";
    PGconn *conn = connect_with("sslpassword=secret");

    CHECK_INT(PQdefaultSSLKeyPassHook_OpenSSL(buffer, sizeof buffer, conn), 6);
    CHECK_STR(buffer, "secret");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(auth_data), SCENARIO(key_passphrase))
