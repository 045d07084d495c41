/* A child takes a part of an encrypted record, which gives it no plaintext. */

#include "support/intercept/socket.h"
#include "support/test.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

static int fd;

static ssize_t read_a_few_bytes(void *buffer, size_t size)
{
    return real_read(fd, buffer, size < 10 ? size : 10);
}

static void child_reads_a_part(void)
{
    PGconn *conn = connect_to_server();
    int status;

    fd = PQsocket(conn);
    CHECK(PQsendQuery(conn, "SELECT 'for the parent'"));
    wait_for_socket(conn, POLLIN);
    pid_t child = fork();
    if (child == 0) {
        intercept(fd, (Hooks){.read = read_a_few_bytes});
        CHECK(PQconsumeInput(conn) && PQisBusy(conn));
        _exit(0);
    }
    CHECK_INT(waitpid(child, &status, 0), child);
    CHECK_INT(status, 0);

    alarm(20);
    PGresult *result = PQgetResult(conn);
    CHECK_INT(PQresultStatus(result), PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQerrorMessage(conn), "this connection since a fork");
    PQclear(result);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(child_reads_a_part))
