/* Prints by how many bytes the process's peak grows while a connection reads its files. */

#include "support/test.h"
#include "support/usage.h"

/* The arguments are two connection strings: one to warm up with, and the one to measure. */
static void growth(void)
{
    PQfinish(PQconnectStart(argument(0)));
    long before = peak_resident();
    PGconn *conn = PQconnectStart(argument(1));

    printf("%ld %s\n", peak_resident() - before, PQpass(conn));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(growth))
