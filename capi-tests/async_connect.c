/* What OXIPQ_ASYNC_CONNECT=1 promises beyond failover. Link with resolver.c. */

#include "support/test.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

static PGconn *start_at(const char *host)
{
    const char *keywords[] = {"dbname", "host", NULL}, *values[] = {test_conninfo(), host, NULL};

    return PQconnectStartParams(keywords, values, 1);
}

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;

    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static void a_silent_resolver_blocks_nothing(void)
{
    PGconn *conn = start_at("silent.test");

    CHECK_INT(PQstatus(conn), CONNECTION_STARTED);
    CHECK_STR(PQhost(conn), "silent.test");
    wait_for_socket(conn, POLLOUT);
    for (int i = 0; i < 3; i++)
        CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_READING);
    struct pollfd socket = {.fd = PQsocket(conn), .events = POLLIN};
    CHECK_INT(poll(&socket, 1, 20), 0);
    PQfinish(conn);
}

/* Were the helper thread to take the signal, its default action would end the process. */
static void the_helper_takes_no_signals(void)
{
    PGconn *conn = start_at("silent.test");
    sigset_t signals;

    CHECK_INT(count_entries("/proc/self/task"), 2);
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    usleep(50000);
    CHECK_INT(sigwaitinfo(&signals, NULL), SIGUSR1);
    PQfinish(conn);
}

static void only_the_socket_remains(void)
{
    int before = count_entries("/proc/self/fd");
    PGconn *conn = start_at("127.0.0.1");

    CHECK_INT(count_entries("/proc/self/task"), 1);
    for (int events = POLLOUT; PQstatus(conn) != CONNECTION_OK; events = POLLIN) {
        wait_for_socket(conn, events);
        CHECK(PQconnectPoll(conn) != PGRES_POLLING_FAILED);
    }
    CHECK_INT(count_entries("/proc/self/fd"), before + 1);
    CHECK(PQsendQuery(conn, "SELECT 1"));
    wait_for_socket(conn, POLLIN);
    PQfinish(conn);
    CHECK_INT(count_entries("/proc/self/fd"), before);
}

static void it_is_opt_in(void)
{
    unsetenv("OXIPQ_ASYNC_CONNECT");
    PGconn *conn = start_at("loopback.test");

    CHECK_STR(PQhostaddr(conn), "127.0.0.1");
    CHECK_INT(count_entries("/proc/self/task"), 1);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(a_silent_resolver_blocks_nothing), SCENARIO(the_helper_takes_no_signals),
          SCENARIO(only_the_socket_remains), SCENARIO(it_is_opt_in))
