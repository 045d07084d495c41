/* Connects in an edge-triggered loop, with one PQconnectPoll() for each event. */

#include "support/test.h"

#include <sys/epoll.h>
#include <unistd.h>

enum { STALL_MILLISECONDS = 10000, GATHER_MICROSECONDS = 50000 };

static void connect_on_edges(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType next = PGRES_POLLING_WRITING, previous = next;
    struct epoll_event event = {0};
    int loop = epoll_create1(0);

    CHECK_INT(epoll_ctl(loop, EPOLL_CTL_ADD, PQsocket(conn), &event), 0);
    while (next != PGRES_POLLING_OK && next != PGRES_POLLING_FAILED) {
        /* Registering again would report unread bytes a second time. */
        if (next != PGRES_POLLING_READING || previous != next) {
            event.events = EPOLLET | (next == PGRES_POLLING_READING ? EPOLLIN : EPOLLOUT);
            CHECK_INT(epoll_ctl(loop, EPOLL_CTL_MOD, PQsocket(conn), &event), 0);
        }
        /* A busy loop finds the server's whole flight behind one event. */
        if (next == PGRES_POLLING_READING)
            usleep(GATHER_MICROSECONDS);
        if (epoll_wait(loop, &event, 1, STALL_MILLISECONDS) != 1)
            FAIL("stalled with status %d", PQstatus(conn));
        previous = next;
        next = PQconnectPoll(conn);
    }
    printf("%s", next == PGRES_POLLING_OK ? "connected" : PQerrorMessage(conn));
    close(loop);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(connect_on_edges))
