/* An edge-triggered event loop over one connection. */

#ifndef EDGE_LOOP_H
#define EDGE_LOOP_H

#include "support/test.h"

#include <sys/epoll.h>

static inline int edge_triggered_loop(PGconn *conn)
{
    int loop = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK_INT(epoll_ctl(loop, EPOLL_CTL_ADD, PQsocket(conn), &event), 0);
    return loop;
}

/* With `must_wait`, it waits for the socket before it first asks PQisBusy(). */
static inline void print_results_in_loop(PGconn *conn, int loop, bool must_wait)
{
    for (;;) {
        for (; must_wait || PQisBusy(conn); must_wait = false) {
            struct epoll_event event;

            CHECK_INT(epoll_wait(loop, &event, 1, 20000), 1);
            CHECK(PQconsumeInput(conn));
        }
        PGresult *result = PQgetResult(conn);
        if (!result)
            break;
        print_and_clear(result);
    }
    SHOW_INT(PQtransactionStatus(conn));
}

#endif
