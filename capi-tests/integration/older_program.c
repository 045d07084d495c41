/*
 * A program from before libpq 19, which uses none of the test support. It lists the connection
 * options, and then logs in to TEST_CONNINFO with the first version of the token hook.
 */

#include <stdio.h>
#include <stdlib.h>

#include <libpq-fe.h>

static PostgresPollingStatusType advance(PGconn *conn, PGoauthBearerRequest *request, int *altsock)
{
    (void) conn;
    (void) altsock;
    request->token = request->user;
    return PGRES_POLLING_OK;
}

static int hook(PGauthData type, PGconn *conn, void *data)
{
    static char token[] = "key-of-alice";
    PGoauthBearerRequest *request = data;

    if (type != PQAUTHDATA_OAUTH_BEARER_TOKEN)
        return PQdefaultAuthDataHook(type, conn, data);
    request->async = advance;
    request->user = token;
    return 1;
}

int main(void)
{
    PQconninfoOption *options = PQconndefaults();

    for (const PQconninfoOption *option = options; option->keyword; option++)
        puts(option->keyword);
    PQconninfoFree(options);

    PQsetAuthDataHook(hook);
    PGconn *conn = PQconnectdb(getenv("TEST_CONNINFO"));
    PGresult *result = PQexec(conn, "SELECT system_user");
    puts(PQntuples(result) == 1 ? PQgetvalue(result, 0, 0) : PQerrorMessage(conn));
    PQclear(result);
    PQfinish(conn);
    return 0;
}
