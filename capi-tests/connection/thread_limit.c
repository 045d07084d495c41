/* Connects where few threads, or none, can be started. Link with intercept/resolver.c. */

#include "many_connects.h"
#include "support/test.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    void *(*routine)(void *);
    void *argument;
} Start;

static atomic_long room, refused;

static void *run_and_make_room(void *pointer)
{
    Start start = *(Start *) pointer;

    free(pointer);
    void *value = start.routine(start.argument);
    room++;
    return value;
}

/* RLIMIT_NPROC would not hold for root, and counts the user's other processes too. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument)
{
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");

    if (room <= 0) {
        refused++;
        return EAGAIN;
    }
    room--;
    Start *start = malloc(sizeof *start);
    *start = (Start){routine, argument};
    return real(thread, attributes, run_and_make_room, start);
}

/* The arguments are the number of threads, and that of connects, each to a slow name of its own. */
static void polling(void)
{
    PGconn *conns[100];
    struct pollfd waits[LENGTH(conns)];
    int count = number_argument(1), connected = 0;

    room = number_argument(0);
    for (int i = 0; i < count; i++) {
        char conninfo[1000];

        snprintf(conninfo, sizeof conninfo, "%s host=slow-%d.test", test_conninfo(), i);
        conns[i] = PQconnectStart(conninfo);
        waits[i] = (struct pollfd){PQsocket(conns[i]), POLLOUT, 0};
    }
    while (connected < count) {
        connected += poll_connects(conns, waits, count);
    }
    CHECK(refused > 0);
    for (int i = 0; i < count; i++)
        PQfinish(conns[i]);
}

static void blocking(void)
{
    PQfinish(connect_with("host=loopback.test"));
    CHECK(refused > 0);
}

static void timing_out(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());

    CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_FAILED);
    CHECK_CONTAINS(PQerrorMessage(conn), "timeout expired");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(polling), SCENARIO(blocking), SCENARIO(timing_out))
