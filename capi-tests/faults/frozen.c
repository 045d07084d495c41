#include "frozen.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static struct {
    atomic_int backend;
    pid_t frozen_by;
} frozen[256];
static atomic_size_t count;

void freeze(PGconn *conn)
{
    size_t index = count++;

    CHECK(index < LENGTH(frozen) && PQbackendPID(conn) > 1);
    frozen[index].frozen_by = getpid();
    frozen[index].backend = PQbackendPID(conn);
    CHECK_INT(kill(PQbackendPID(conn), SIGSTOP), 0);
}

void thaw(int backend_pid)
{
    for (size_t i = 0; i < LENGTH(frozen); i++) {
        int expected = backend_pid;

        if (backend_pid != 0 && atomic_compare_exchange_strong(&frozen[i].backend, &expected, 0))
            kill(backend_pid, SIGCONT);
    }
}

__attribute__((destructor)) static void thaw_all(void)
{
    for (size_t i = 0; i < LENGTH(frozen); i++)
        if (frozen[i].frozen_by == getpid())
            thaw(frozen[i].backend);
}

static void give_up(int signal)
{
    static const char message[] = "still waiting after 30 s\n";

    thaw_all();
    _exit(write(STDERR_FILENO, message, sizeof message - 1) > 0 ? 1 : signal);
}

/* A test that was killed for hanging would leave its backends stopped. */
__attribute__((constructor)) static void limit_time(void)
{
    signal(SIGALRM, give_up);
    alarm(30);
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void sleep_for(double seconds)
{
    usleep(seconds * 1e6);
}
