/* An edge-triggered loop that calls PQconsumeInput() once for each event. */

#include "support/pipeline.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STALL_MILLISECONDS = 2000 };

static int reply_size = 1500000;

/* The kernel enlarges the receive buffer to hold the low-water mark, and leaves it so. */
static void make_room_for_the_reply(PGconn *conn)
{
    int marks[] = {2 * reply_size, 1};

    for (size_t i = 0; i < LENGTH(marks); i++)
        CHECK_INT(setsockopt(PQsocket(conn), SOL_SOCKET, SO_RCVLOWAT, &marks[i], sizeof(int)), 0);
}

/* A busy loop finds the whole reply behind one event. */
static void wait_for_the_reply(PGconn *conn)
{
    for (int arrived = 0, before = 0; arrived < reply_size || arrived > before; usleep(20000)) {
        before = arrived;
        CHECK_INT(ioctl(PQsocket(conn), FIONREAD, &arrived), 0);
    }
}

static void consume_next_event(PGconn *conn, int loop)
{
    if (epoll_wait(loop, &(struct epoll_event){0}, 1, STALL_MILLISECONDS) != 1)
        FAIL("stalled");
    CHECK(PQconsumeInput(conn));
}

static long take_copy_rows(PGconn *conn, int loop)
{
    long bytes = 0;
    char *row;

    for (int length; (length = PQgetCopyData(conn, &row, 1)) >= 0; bytes += length) {
        if (length == 0)
            consume_next_event(conn, loop);
        PQfreemem(row);
    }
    return bytes;
}

static void run_on_edges(PGconn *conn, const char *sql)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    int loop = epoll_create1(0);

    make_room_for_the_reply(conn);
    CHECK_INT(epoll_ctl(loop, EPOLL_CTL_ADD, PQsocket(conn), &event), 0);
    CHECK(PQsendQuery(conn, sql));
    wait_for_the_reply(conn);
    for (;;) {
        while (PQisBusy(conn))
            consume_next_event(conn, loop);
        PGresult *result = PQgetResult(conn);
        if (!result)
            break;
        printf("%s, %d rows\n", PQresStatus(PQresultStatus(result)), PQntuples(result));
        if (PQresultStatus(result) == PGRES_COPY_OUT)
            SHOW_INT(take_copy_rows(conn, loop));
        PQclear(result);
    }
    close(loop);
    PQfinish(conn);
}

/* These two scenarios leave stock with a buffer of 2 MB, which it then fills in one call. */

static void after_a_large_value(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "SELECT repeat('x', 1500000)");
    run_on_edges(conn, argument(0));
}

static void after_a_reset(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "SELECT repeat('x', 1500000)");
    PQreset(conn);
    run_on_edges(conn, argument(0));
}

/* Here stock's buffer has 256 kB, and our paused connections hold all of the shared read-ahead. */
static void beside_paused_connections(void)
{
    const char *sql = "SELECT repeat('x', 200000)";
    PGconn *conn = connect_to_server(), *paused[6];

    /* Small rows make our reads large, so that the value is then read in one piece. */
    for (int i = 0; i < 3; i++) {
        make_room_for_the_reply(conn);
        CHECK(PQsendQuery(conn, "SELECT repeat('x', 1000) FROM generate_series(1, 1500)"));
        wait_for_the_reply(conn);
        PQclear(PQgetResult(conn));
        EXPECT_NULL(conn);
    }
    reply_size = 200000;
    CHECK(PQsendQuery(conn, sql));
    wait_for_the_reply(conn);
    PQclear(PQgetResult(conn));
    EXPECT_NULL(conn);
    for (size_t i = 0; i < LENGTH(paused); i++) {
        reply_size = 1500000;
        paused[i] = connect_to_server();
        make_room_for_the_reply(paused[i]);
        CHECK(PQsendQuery(paused[i], "SELECT repeat('x', 100) FROM generate_series(1, 20000)"));
        wait_for_the_reply(paused[i]);
        CHECK(PQconsumeInput(paused[i]));
    }
    reply_size = 200000;
    run_on_edges(conn, sql);
    for (size_t i = 0; i < LENGTH(paused); i++)
        PQfinish(paused[i]);
}

SCENARIOS(SCENARIO(after_a_large_value), SCENARIO(after_a_reset),
          SCENARIO(beside_paused_connections))
