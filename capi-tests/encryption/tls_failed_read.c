/* A read that fails on our side during the handshake must not lead to the clear. */

#include "support/intercept/socket.h"
#include "support/test.h"

#include <errno.h>
#include <poll.h>

static int fd, successful_reads;

/* The first read that succeeds has the server's "S". */
static ssize_t fail_after_the_first(void *buffer, size_t size)
{
    if (successful_reads == 1) {
        successful_reads++;
        errno = ENOMEM;
        return -1;
    }

    ssize_t count = real_read(fd, buffer, size);
    successful_reads += count > 0;
    return count;
}

static void no_memory(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;

    intercept(fd = PQsocket(conn), (Hooks){.read = fail_after_the_first});
    while (status == PGRES_POLLING_WRITING || status == PGRES_POLLING_READING) {
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        status = PQconnectPoll(conn);
    }
    CHECK_INT(status, PGRES_POLLING_FAILED);
    CHECK_CONTAINS(PQerrorMessage(conn), strerror(ENOMEM));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(no_memory))
