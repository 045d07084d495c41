/* Tries each conninfo on standard input, and prints one line about how it went. */

#include "support/test.h"

#include <openssl/err.h>

static void print_session(PGconn *conn)
{
    PGresult *seen = CHECK_STATUS(PQexec(conn, "SELECT ssl, version, client_dn FROM pg_stat_ssl"
                                               " WHERE pid = pg_backend_pid()"),
                                  PGRES_TUPLES_OK);

    CHECK_STR(PQgetvalue(seen, 0, 0), PQsslInUse(conn) ? "t" : "f");
    if (PQsslInUse(conn)) {
        CHECK_STR(PQsslAttribute(conn, "protocol"), PQgetvalue(seen, 0, 1));
        printf("encrypted with %s as %s", PQgetvalue(seen, 0, 1),
               PQgetisnull(seen, 0, 2) ? "nobody" : PQgetvalue(seen, 0, 2));
    } else {
        printf("in the clear");
    }
    PQclear(seen);
}

/*
 * A line that starts with "!" is a shell command, which changes the files between two attempts.
 * With an argument, each attempt must leave OpenSSL's error queue empty.
 */
static void attempt(void)
{
    char *line = NULL;
    size_t size = 0;

    while (getline(&line, &size, stdin) > 0) {
        if (line[0] == '!') {
            CHECK_INT(system(line + 1), 0);
            puts("done");
            continue;
        }
        PGconn *conn = PQconnectdb(line);
        if (PQstatus(conn) == CONNECTION_OK)
            print_session(conn);
        else
            printf("refused");
        printf(", used password %d, ", PQconnectionUsedPassword(conn));
        print_string("error", PQerrorMessage(conn));
        PQfinish(conn);
        /* Stock leaves errors in OpenSSL's queue, and later reports them in place of new ones. */
        if (argument_count() > 0)
            CHECK_INT(ERR_peek_error(), 0);
        ERR_clear_error();
    }
    free(line);
}

SCENARIOS(SCENARIO(attempt))
