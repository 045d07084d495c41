/* Connects from an edge-triggered loop, with one PQconnectPoll() for each event. */

#include "support/test.h"

#include <sys/epoll.h>
#include <unistd.h>

static void count_notice(void *bytes, const char *message)
{
    *(size_t *) bytes += strlen(message);
}

int main(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType status = PGRES_POLLING_WRITING, previous = status;
    int epoll = epoll_create1(0), watched = -1;
    size_t notice_bytes = 0;

    PQsetNoticeProcessor(conn, count_notice, &notice_bytes);
    while (status != PGRES_POLLING_OK && status != PGRES_POLLING_FAILED) {
        bool is_reading = status == PGRES_POLLING_READING;
        struct epoll_event event = {.events = EPOLLET | (is_reading ? EPOLLIN : EPOLLOUT)};

        /* Registering again makes a new event of old input, so it is left out between reads. */
        if (PQsocket(conn) != watched || !is_reading || status != previous) {
            epoll_ctl(epoll, EPOLL_CTL_DEL, watched, NULL);
            watched = PQsocket(conn);
            CHECK_INT(epoll_ctl(epoll, EPOLL_CTL_ADD, watched, &event), 0);
        }
        /* All that the server sends meanwhile makes one event. */
        if (is_reading)
            usleep(30000);
        if (epoll_wait(epoll, &event, 1, 5000) != 1)
            FAIL("stalled in status %d", PQstatus(conn));
        previous = status;
        status = PQconnectPoll(conn);
    }
    SHOW_INT(status == PGRES_POLLING_OK);
    SHOW_INT(notice_bytes);
    SHOW_INT(strlen(PQerrorMessage(conn)));
    PQfinish(conn);
    close(epoll);
    return 0;
}
