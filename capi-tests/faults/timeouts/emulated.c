/* The timeouts where the kernel is gVisor or qemu-user. */

#include "common.h"
#include "silent_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

static void times_out(bool polls)
{
    PGconn *conn = connect_with("oxipq_reply_timeout=1s");
    double start = now();

    SEND(conn, "SELECT pg_sleep(10)");
    if (polls)
        CHECK(!await_by_polling(conn));
    else
        drop(PQgetResult(conn), PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
    PQfinish(conn);
}

/* gVisor's own network stack reaches only what runs inside it. */
static void with_own_server(void)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;

    start_silent_server(true);
    PGconn *idle = connect_to_server();
    for (int polls = 0; polls < 2; polls++) {
        times_out(polls);
        await_cancel_request();
    }
    /* Linux would say two seconds. */
    CHECK_INT(getsockopt(PQsocket(idle), IPPROTO_TCP, TCP_INFO, &info, &length), 0);
    CHECK_INT(info.tcpi_last_data_recv, 0);
    PQfinish(idle);
}

static void with_postgresql(void)
{
    PGconn *conn = connect_with("oxipq_query_timeout=1s");
    double start = now();

    SEND(conn, FOR_EVER);
    times_out(false);
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(with_own_server), SCENARIO(with_postgresql))
