/* What differs from one platform to the next. */

#include "support/test.h"

#include <unistd.h>

static void page_size(void)
{
    printf("%ld\n", sysconf(_SC_PAGESIZE));
}

/* The bad port ends the attempt before it opens a socket. */
static void default_host(void)
{
    PGconn *conn = PQconnectStart("port=none");

    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    puts(PQhost(conn));
    PQfinish(conn);
}

/* One huge value, a few large ones, and many rows. */
static void large_results(void)
{
    const int shapes[][2] = {{1, 34000000}, {7, 5000000}, {3500, 10000}};
    PGconn *conn = connect_to_server();

    for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; shape++) {
        int rows = shapes[shape][0], length = shapes[shape][1];
        char query[200];

        snprintf(query, sizeof query,
                 "SELECT repeat(repeat(chr(97 + n %% 26), 1000), %d) FROM generate_series(0, %d) n",
                 length / 1000, rows - 1);
        PGresult *result = CHECK_STATUS(PQexec(conn, query), PGRES_TUPLES_OK);
        CHECK_INT(PQntuples(result), rows);
        for (int row = 0; row < rows; row++) {
            const char letter[] = {'a' + row % 26, 0}, *value = PQgetvalue(result, row, 0);

            CHECK_INT(strspn(value, letter), length);
            CHECK_INT(value[length], 0);
        }
        PQclear(result);
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(page_size), SCENARIO(default_host), SCENARIO(large_results))
