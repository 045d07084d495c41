/* OXIPQ_REPLY_TIMEOUT=1s does not take a slow network for a silent server. */

#include "common.h"

#include <sys/socket.h>

/* Through a proxy that takes longer than the limit for one TLS record. */
static void slow_download(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    EXEC(conn, "SELECT repeat('x', 8000)");
    CHECK(now() - start > PAST_THE_LIMIT);
    PQfinish(conn);
}

/* Through a proxy that takes longer than the limit for what the kernel has accepted. */
static void slow_upload(void)
{
    PGconn *conn = connect_to_server();
    int room = 1 << 20;

    CHECK_INT(setsockopt(PQsocket(conn), SOL_SOCKET, SO_SNDBUF, &room, sizeof room), 0);
    CHECK(send_huge(conn, 200000));

    double start = now();
    drop_only(conn, PGRES_TUPLES_OK);
    CHECK(now() - start > PAST_THE_LIMIT);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(slow_download), SCENARIO(slow_upload))
