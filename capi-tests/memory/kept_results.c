/* What results cost for as long as the application keeps them, and what they leave behind. */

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

/* How many mappings have MADV_HUGEPAGE. With an address, only the one that holds it counts. */
static int advised_mappings(const void *address)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    uintptr_t start = 0, end = 0, from, to, wanted = (uintptr_t) address;
    char line[4200];
    int count = 0;

    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx ", &from, &to) == 2)
            start = from, end = to;
        else if (!strncmp(line, "VmFlags:", 8) && strstr(line, " hg"))
            count += !address || (start <= wanted && wanted < end);
    }
    fclose(maps);
    return count;
}

/* The test has malloc use only the heap and never trim it, so that any advice would stay. */
static void no_advice_stays(void)
{
    PGconn *conn = connect_to_server();
    PGresult *result = PQexec(conn, argument(0));
    char *row;

    if (PQresultStatus(result) == PGRES_COPY_OUT) {
        while (PQgetCopyData(conn, &row, 0) > 0) {
            CHECK_INT(advised_mappings(row), 0);
            PQfreemem(row);
        }
        PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_COMMAND_OK));
    } else {
        PQclear(PQcopyResult(CHECK_STATUS(result, PGRES_TUPLES_OK), PG_COPYRES_TUPLES));
    }
    PQclear(result);
    CHECK_INT(advised_mappings(NULL), 0);
    PQfinish(conn);
}

static void no_advice_stays_after_copy_in(void)
{
    PGconn *conn = connect_to_server();
    char *row = memset(malloc(20 * MEGABYTE), 'x', 20 * MEGABYTE);

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    EXEC(conn, "CREATE TEMP TABLE t (x text)");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN WHERE false"), PGRES_COPY_IN));
    CHECK_INT(PQputCopyData(conn, row, 20 * MEGABYTE), 1);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_COMMAND_OK));
    CHECK_INT(advised_mappings(NULL), 0);
    free(row);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(keep), SCENARIO(keep_errors), SCENARIO(no_advice_stays),
          SCENARIO(no_advice_stays_after_copy_in))
