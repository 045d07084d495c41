/* What OXIPQ_ASYNC_CONNECT=1 promises beyond failover. Link with intercept/resolver.c. */

#include "support/test.h"

#include <dirent.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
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

    CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_READING);
    /* One looks the name up, and one wakes the caller. */
    CHECK_INT(count_entries("/proc/self/task"), 3);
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

/* Waits on nothing but the socket, and with no time limit of its own. */
static void poll_until_connected(PGconn *conn, PostgresPollingStatusType (*step)(PGconn *),
                                 PostgresPollingStatusType status)
{
    for (; status != PGRES_POLLING_OK; status = step(conn)) {
        struct stat file;

        CHECK(status != PGRES_POLLING_FAILED);
        /* Ruby refuses any other kind of descriptor. */
        CHECK(fstat(PQsocket(conn), &file) == 0 && S_ISSOCK(file.st_mode));
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
    }
    EXEC(conn, "SELECT 1");
}

/* The resolver answers only after PQconnectStart() has returned. */
static void a_late_answer_wakes_the_caller(void)
{
    int gate[2];

    CHECK_INT(pipe(gate), 0);
    CHECK_INT(dup2(gate[0], STDIN_FILENO), STDIN_FILENO);
    PGconn *conn = start_at("late.test");
    CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_READING);
    CHECK_INT(write(gate[1], "!", 1), 1);
    poll_until_connected(conn, PQconnectPoll, PGRES_POLLING_READING);
    PQfinish(conn);
}

static void a_reset_moves_past_a_host_that_has_fallen_silent(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int first_host = socket(AF_INET, SOCK_STREAM, 0);
    PGconn *conn = connect_to_server();
    char options[100];

    /* It refuses connections until it listens, and then never answers them. */
    CHECK_INT(bind(first_host, (struct sockaddr *) &address, size), 0);
    CHECK_INT(getsockname(first_host, (struct sockaddr *) &address, &size), 0);
    sprintf(options, "host=127.0.0.1,127.0.0.1 port=%d,%s connect_timeout=2",
            ntohs(address.sin_port), PQport(conn));
    PQfinish(conn);
    conn = connect_with(options);
    CHECK_INT(listen(first_host, 1), 0);
    CHECK(PQresetStart(conn));
    poll_until_connected(conn, PQresetPoll, PGRES_POLLING_WRITING);
    CHECK(atoi(PQport(conn)) != ntohs(address.sin_port));
    PQfinish(conn);
    close(first_host);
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
          SCENARIO(only_the_socket_remains), SCENARIO(a_late_answer_wakes_the_caller),
          SCENARIO(a_reset_moves_past_a_host_that_has_fallen_silent), SCENARIO(it_is_opt_in))
