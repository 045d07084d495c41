/* Signals and pthread_cancel(), at every system call that can wait. Link with tour.c. */

/* Fortified headers would define some of these functions themselves. */
#undef _FORTIFY_SOURCE

#include "tour.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *) dlsym(RTLD_NEXT, #function))

/* Runs before each call, and says whether that fails with EINTR. */
static bool (*interrupt)(void);
static _Thread_local long calls_until_cancel = -1;
static volatile sig_atomic_t signals;

static bool is_interrupted(void)
{
    if (calls_until_cancel >= 0 && calls_until_cancel-- == 0)
        pthread_cancel(pthread_self());
    return interrupt && interrupt() && (errno = EINTR);
}

/* Some versions of glibc declare the array write-only. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    return is_interrupted() ? -1 : REAL(poll)(fds, count, timeout);
}

ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return is_interrupted() ? -1 : REAL(recv)(fd, buffer, size, flags);
}

ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    return is_interrupted() ? -1 : REAL(send)(fd, buffer, size, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return is_interrupted() ? -1 : REAL(sendmsg)(fd, message, flags);
}

/* An interrupted connect() goes on in the background, and an interrupted close() has closed. */
int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    bool fails = is_interrupted();
    int outcome = REAL(connect)(fd, address, length);

    return fails ? (errno = EINTR, -1) : outcome;
}

int close(int fd)
{
    is_interrupted();
    return REAL(close)(fd);
}

int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    is_interrupted();
    pthread_testcancel();
    return REAL(getaddrinfo)(node, service, hints, found);
}

static bool every_other_time(void)
{
    static bool now;

    return now = !now;
}

static void every_call_fails_once(void)
{
    interrupt = every_other_time;
    take_tour(&(Tour){0}, 0);
}

static void count_signal(int signal)
{
    (void) signal;
    signals++;
}

static void start_signals(void)
{
    struct timeval period = {.tv_usec = 500};

    /* Without SA_RESTART. */
    CHECK_INT(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL), 0);
    CHECK_INT(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
}

static void a_storm_of_signals(void)
{
    start_signals();
    take_tour(&(Tour){0}, 0.05);
    CHECK(signals > 10);
}

static void signals_do_not_extend_a_timeout(void)
{
    start_signals();

    PGconn *conn = PQconnectdb(test_conninfo());
    CHECK_CONTAINS(PQerrorMessage(conn), "timeout expired");
    CHECK(signals > 10);
    PQfinish(conn);
}

typedef struct {
    Tour tour;
    long calls;
} Victim;

static void *be_cancelled(void *argument)
{
    Victim *victim = argument;

    calls_until_cancel = victim->calls;
    take_tour(&victim->tour, 0);
    return calls_until_cancel < 0 ? PTHREAD_CANCELED : NULL;
}

/* The argument is how many calls to move on by each time. */
static void cancelled_at_each_call(void)
{
    take_tour(&(Tour){0}, 0);

    int descriptors = open_descriptors();
    Victim victim = {0};
    for (void *fate = PTHREAD_CANCELED; fate; victim.calls += number_argument(0)) {
        pthread_t thread;

        CHECK_INT(pthread_create(&thread, NULL, be_cancelled, &victim), 0);
        CHECK_INT(pthread_join(thread, &fate), 0);
        end_tour(&victim.tour);
        CHECK_INT(open_descriptors(), descriptors);
    }
    CHECK(victim.calls > 50);
}

SCENARIOS(SCENARIO(every_call_fails_once), SCENARIO(a_storm_of_signals),
          SCENARIO(signals_do_not_extend_a_timeout), SCENARIO(cancelled_at_each_call))
