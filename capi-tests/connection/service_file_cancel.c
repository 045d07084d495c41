/* A thread that waits for its service file can be cancelled. */

#include "support/test.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static void *read_defaults(void *unused)
{
    PQconninfoFree(PQconndefaults());
    return unused;
}

static void cancelled_while_reading(void)
{
    int ends[2], unread = 1;
    char path[32];
    pthread_t thread;
    void *outcome;

    CHECK(pipe(ends) == 0 && write(ends[1], "#", 1) == 1);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    setenv("PGSERVICEFILE", path, 1);
    setenv("PGSERVICE", "prod", 1);
    CHECK_INT(pthread_create(&thread, NULL, read_defaults, NULL), 0);
    while (unread > 0)
        CHECK(usleep(1000) == 0 && ioctl(ends[0], FIONREAD, &unread) == 0);

    CHECK_INT(pthread_cancel(thread), 0);
    CHECK_INT(pthread_timedjoin_np(thread, &outcome, &(struct timespec){time(NULL) + 10, 0}), 0);
    CHECK(outcome == PTHREAD_CANCELED);
}

SCENARIOS(SCENARIO(cancelled_while_reading))
