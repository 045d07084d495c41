/* OXIPQ_ASYNC_CONNECT=1 across fork(), and with many connects at once. */

#include "many_connects.h"
#include "support/test.h"
#include "support/usage.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Waits on nothing but PQsocket(). Far more polls than a connect needs mean that it spins. */
static void poll_until_connected(PGconn *conn, PostgresPollingStatusType status)
{
    for (int polls = 0; status != PGRES_POLLING_OK; polls++) {
        CHECK(polls < 100);
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        if ((status = PQconnectPoll(conn)) == PGRES_POLLING_FAILED)
            FAIL("%s", PQerrorMessage(conn));
    }
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

/*
 * The arguments say whether the parent polls once before it forks, and what it does afterwards:
 * it connects too, finishes its copy, or exits. The child goes on only after that.
 */
static void across_a_fork(void)
{
    bool polls_first = number_argument(0);
    const char *parent_does = argument(1);
    int before = count_descriptors(), gate[2], outcome;
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType status = polls_first ? PQconnectPoll(conn) : PGRES_POLLING_WRITING;
    char byte;

    /* The resolver is asleep by then, and holds none of libc's locks. */
    if (polls_first)
        usleep(50000);
    CHECK_INT(pipe(gate), 0);
    if (fork() == 0) {
        close(gate[1]);
        CHECK_INT(read(gate[0], &byte, 1), 0);
        close(gate[0]);
        poll_until_connected(conn, status);
        CHECK_INT(count_descriptors(), before);
        puts("the child connected");
        return;
    }
    if (strcmp(parent_does, "exit") == 0)
        _exit(0);
    if (strcmp(parent_does, "connect") == 0)
        poll_until_connected(conn, status);
    else
        PQfinish(conn);
    close(gate[1]);
    CHECK(wait(&outcome) > 0);
    CHECK_INT(outcome, 0);
}

/* Both processes wait for a name that never resolves, and each is woken at the timeout. */
static void timing_out_across_a_fork(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType status = PQconnectPoll(conn);
    pid_t child = fork();
    int outcome;

    for (int polls = 0; status != PGRES_POLLING_FAILED; polls++) {
        CHECK(polls < 10);
        wait_for_socket(conn, POLLIN);
        status = PQconnectPoll(conn);
    }
    CHECK_CONTAINS(PQerrorMessage(conn), "timeout expired");
    PQfinish(conn);
    CHECK(child == 0 || (wait(&outcome) == child && outcome == 0));
}

static long address_space_in_megabytes(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[200];
    long kilobytes = 0;

    while (fgets(line, sizeof line, status))
        sscanf(line, "VmSize: %ld", &kilobytes);
    fclose(status);
    return kilobytes / 1024;
}

/* The argument is the host, in which %d stands for the connection's number. */
static void many_at_once(void)
{
    enum { COUNT = 200 };
    PGconn *conns[COUNT];
    struct pollfd waits[COUNT];
    long before = address_space_in_megabytes();
    int connected = 0, descriptors = count_descriptors(), most_descriptors = 0;

    CHECK_INT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){512, 512}), 0);
    for (int i = 0; i < COUNT; i++) {
        char host[100];
        const char *keywords[] = {"dbname", "host", NULL}, *values[] = {test_conninfo(), host, NULL};

        snprintf(host, sizeof host, argument(0), i);
        conns[i] = PQconnectStartParams(keywords, values, 1);
        if (PQstatus(conns[i]) == CONNECTION_BAD)
            FAIL("connection %d: %s", i, PQerrorMessage(conns[i]));
        waits[i] = (struct pollfd){PQsocket(conns[i]), POLLOUT, 0};
    }
    while (connected < COUNT) {
        int open_now = count_descriptors() - descriptors;

        most_descriptors = open_now > most_descriptors ? open_now : most_descriptors;
        connected += poll_connects(conns, waits, COUNT);
    }
    CHECK_INT(count_descriptors(), descriptors + COUNT);
    /* Arenas and thread stacks stay mapped, so this is close to the peak. */
    printf("%d %ld\n", most_descriptors, address_space_in_megabytes() - before);
    for (int i = 0; i < COUNT; i++)
        PQfinish(conns[i]);
}

/* A lookup that never ends does not hold up the one that is queued behind it. */
static void behind_a_silent_lookup(void)
{
    PGconn *stuck = PQconnectStart("host=silent.test");

    CHECK_INT(PQconnectPoll(stuck), PGRES_POLLING_READING);
    poll_until_connected(PQconnectStart(test_conninfo()), PGRES_POLLING_WRITING);
    PQfinish(connect_to_server());
    PQfinish(stuck);
}

SCENARIOS(SCENARIO(across_a_fork), SCENARIO(timing_out_across_a_fork), SCENARIO(many_at_once),
          SCENARIO(behind_a_silent_lookup))
