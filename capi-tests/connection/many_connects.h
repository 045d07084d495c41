/* Many polling connects in one loop. */

#ifndef MANY_CONNECTS_H
#define MANY_CONNECTS_H

#include "support/test.h"

#include <poll.h>

/* Waits once, and moves on each connect that is ready. Returns how many of them have succeeded. */
static inline int poll_connects(PGconn **conns, struct pollfd *waits, int count)
{
    int connected = 0;

    CHECK(poll(waits, count, -1) > 0);
    for (int i = 0; i < count; i++) {
        if (!waits[i].revents)
            continue;
        PostgresPollingStatusType status = PQconnectPoll(conns[i]);
        if (status == PGRES_POLLING_FAILED)
            FAIL("connection %d: %s", i, PQerrorMessage(conns[i]));
        connected += status == PGRES_POLLING_OK;
        waits[i].fd = status == PGRES_POLLING_OK ? -1 : PQsocket(conns[i]);
        waits[i].events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    }
    return connected;
}

#endif
