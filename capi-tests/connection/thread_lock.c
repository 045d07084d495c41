/* PQregisterThreadLock. */

#include <pthread.h>
#include <sched.h>

#include "support/test.h"

enum { ROUNDS = 200 };

static pgthreadlock_t default_lock;
static int holders, acquisitions;

/* Yielding while the lock is held lets a second holder in, if the lock allows one. */
static void counting_lock(int acquire)
{
    if (acquire) {
        default_lock(1);
        CHECK_INT(++holders, 1);
        acquisitions++;
        sched_yield();
    } else {
        CHECK_INT(--holders, 0);
        default_lock(0);
    }
}

static void replace_and_restore(void)
{
    default_lock = PQregisterThreadLock(counting_lock);
    CHECK(default_lock != NULL);
    CHECK(PQregisterThreadLock(NULL) == counting_lock);
    CHECK(PQregisterThreadLock(NULL) == default_lock);
    CHECK_INT(acquisitions, 0);
}

static void *contend(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        counting_lock(1);
        counting_lock(0);
    }
    return unused;
}

static void the_default_is_a_mutex(void)
{
    pthread_t threads[4];

    default_lock = PQregisterThreadLock(NULL);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_INT(pthread_create(&threads[i], NULL, contend, NULL), 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
    CHECK_INT(acquisitions, LENGTH(threads) * ROUNDS);
}

static void count_while_connecting(void)
{
    default_lock = PQregisterThreadLock(counting_lock);
    PGconn *conn = PQconnectdb(test_conninfo());
    printf("%s after %d\n", PQstatus(conn) == CONNECTION_OK ? "in" : "out", acquisitions);
    PQfinish(conn);
    CHECK_INT(holders, 0);
}

SCENARIOS(SCENARIO(replace_and_restore), SCENARIO(the_default_is_a_mutex),
          SCENARIO(count_while_connecting))
