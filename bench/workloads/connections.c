/* Making connections, and holding them. */

#include "workloads.h"

void connect_anew(void)
{
    conn = PQconnectdb(conninfo);
    CHECK(PQstatus(conn) == CONNECTION_OK);
}

/* TIMES: further connections from a process that has made one. */
void reconnect(void)
{
    for (long i = 0; i < arg[0]; i++) {
        PQfinish(conn);
        connect_anew();
        checksum += 1 + PQsslInUse(conn);
    }
}

/* CONNECTIONS ROWS WIDTH: each fetches that result and stays open. */
void idle_connections(void)
{
    const char *query = rows_query(arg[1], 1, arg[2]);

    for (long i = 0; i < arg[0]; i++) {
        run_command("/*park*/ RESET ALL");
        connect_anew();
        consume(PQexec(conn, query), PGRES_TUPLES_OK);
    }
}
