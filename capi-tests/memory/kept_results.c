/* What results cost for as long as the application keeps them. */

#include "support/test.h"
#include "support/usage.h"

/* Arguments: the query, the result format and a count. Prints resident size and address space. */
static void keep_results(ExecStatusType status, PGVerbosity verbosity)
{
    PGconn *conn = connect_to_server();
    int format = number_argument(1), count = number_argument(2);
    PGresult **kept = calloc(count, sizeof *kept);
    long resident = current_usage().resident, mapped = address_space();

    PQsetErrorVerbosity(conn, verbosity);
    EXEC(conn, "SET log_min_messages = panic");
    PQclear(CHECK_STATUS(PQprepare(conn, "", argument(0), 0, NULL), PGRES_COMMAND_OK));
    for (int i = 0; i < count; i++)
        kept[i] = CHECK_STATUS(PQexecPrepared(conn, "", 0, NULL, NULL, NULL, format), status);
    printf("%ld %ld\n", current_usage().resident - resident, address_space() - mapped);
    for (int i = 0; i < count; i++)
        PQclear(kept[i]);
    free(kept);
    PQfinish(conn);
}

static void keep(void)
{
    keep_results(PGRES_TUPLES_OK, PQERRORS_DEFAULT);
}

/* A fourth argument is the verbosity. */
static void keep_errors(void)
{
    keep_results(PGRES_FATAL_ERROR, number_argument(3));
}

SCENARIOS(SCENARIO(keep), SCENARIO(keep_errors))
