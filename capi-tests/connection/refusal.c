/* Prints why a connect has failed. */

#include "support/test.h"

#include <locale.h>

static void message(void)
{
    setlocale(LC_CTYPE, "");
    PGconn *conn = PQconnectdb(argument(0));

    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    fputs(PQerrorMessage(conn), stdout);
    PQfinish(conn);
}

static void print_sqlstate(PGconn *conn)
{
    const char *code = PQparameterStatus(conn, "oxipq_sqlstate");
    puts(code ? code : "none");
}

/* A second argument is SQL for another session, which a reset follows. */
static void sqlstate(void)
{
    PGconn *conn = PQconnectdb(argument(0));

    print_sqlstate(conn);
    if (argument_count() > 1) {
        PGconn *admin = connect_to_server();
        EXEC(admin, argument(1));
        PQfinish(admin);
        PQreset(conn);
        print_sqlstate(conn);
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(message), SCENARIO(sqlstate))
