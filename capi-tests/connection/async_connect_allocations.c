/*
 * Refuses each allocation of a polling connect in turn: that one alone, and then all from there on.
 * The connect succeeds or gives an error, and leaks no descriptor. Link with intercept/heap.c.
 *
 * Each attempt runs in a child, so that what is set up once in a process is refused too.
 */

#include "support/intercept/heap.h"
#include "support/test.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAS_SHORT = 10, HAD_ENOUGH };

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int attempt(Shortage shortage)
{
    int descriptors = count_descriptors();
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;

    begin_shortage(shortage);
    PGconn *conn = PQconnectStart(test_conninfo());
    while (PQstatus(conn) != CONNECTION_BAD && status != PGRES_POLLING_OK) {
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        status = PQconnectPoll(conn);
    }
    bool was_short = end_shortage();

    CHECK(status == PGRES_POLLING_OK || (was_short && *PQerrorMessage(conn)));
    PQfinish(conn);
    CHECK_INT(count_descriptors(), descriptors);
    return was_short ? WAS_SHORT : HAD_ENOUGH;
}

static bool is_short_in_a_child(Shortage shortage)
{
    int outcome;

    if (fork() == 0)
        _exit(attempt(shortage));
    CHECK(wait(&outcome) > 0);
    if (!WIFEXITED(outcome) || WEXITSTATUS(outcome) < WAS_SHORT)
        FAIL("refusing allocation %ld ends in status %d", shortage.after, outcome);
    return WEXITSTATUS(outcome) == WAS_SHORT;
}

int main(void)
{
    for (int is_lasting = 0; is_lasting < 2; is_lasting++) {
        Shortage shortage = {.is_lasting = is_lasting};

        while (is_short_in_a_child(shortage))
            shortage.after++;
        CHECK(shortage.after > 0);
        SHOW_INT(shortage.after);
    }
    return 0;
}
