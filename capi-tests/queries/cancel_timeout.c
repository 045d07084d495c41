/* PQcancel, from a signal handler, to a peer that is slow or never answers. */

#include "support/test.h"

#include <signal.h>
#include <sys/time.h>
#include <time.h>

static PGcancel *request;
static char message[256];
static volatile sig_atomic_t outcome = -1;

static void on_signal(int number)
{
    if (number == SIGUSR1)
        outcome = PQcancel(request, message, sizeof message);
}

/* Waits for a line of standard input first. Prints the outcome, the milliseconds and the error. */
static void timed(void)
{
    PGconn *conn = connect_to_server();
    struct itimerval often = {{0, 50000}, {0, 50000}};
    struct timespec start, end;

    request = PQgetCancel(conn);
    puts("connected");
    fflush(stdout);
    getchar();
    signal(SIGUSR1, on_signal);
    /* Other signals must not make the wait start again. */
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &often, NULL);
    clock_gettime(CLOCK_MONOTONIC, &start);
    raise(SIGUSR1);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%d %ld %s", outcome,
           (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000, message);
    PQfreeCancel(request);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(timed))
