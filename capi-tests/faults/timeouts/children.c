/* The timeouts in forked children, and in a process that can start no thread. */

#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REPLY "oxipq_reply_timeout=1s"
#define QUERY "oxipq_query_timeout=1s"

static atomic_bool has_no_threads;

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *with)
{
    __typeof__(pthread_create) *real;

    *(void **) &real = dlsym(RTLD_NEXT, "pthread_create");
    return has_no_threads ? EAGAIN : real(thread, attributes, run, with);
}

/* Runs `wait` in a process whose parent has sent the command and ended, with its watchdog. */
static void as_an_orphan(const char *limit, void (*wait)(PGconn *conn, double start))
{
    CHECK_INT(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    pid_t parent = fork();
    if (parent == 0) {
        PGconn *conn = connect_with(limit);
        double start = now();

        SEND(conn, "SELECT pg_sleep(10)");
        if (fork() == 0)
            wait(conn, start);
        _exit(0);
    }
    await_child(parent);

    int status;
    CHECK(waitpid(-1, &status, 0) > 0);
    CHECK_INT(status, 0);
}

static void block(PGconn *conn, double start)
{
    drop(PQgetResult(conn), PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void child_blocks(void)
{
    as_an_orphan(REPLY, block);
}

static void poll_first(PGconn *conn, double start)
{
    do
        wait_for_socket(conn, POLLIN);
    while (PQconsumeInput(conn));
    CHECK_TIMED_OUT(conn, start);
}

static void child_polls(void)
{
    as_an_orphan(REPLY, poll_first);
}

static void get_cancelled(PGconn *conn, double start)
{
    CHECK_CANCELLED(PQgetResult(conn), start);
    EXEC(conn, "SELECT 1");
}

static void child_cancels(void)
{
    as_an_orphan(QUERY, get_cancelled);
}

static void child_reads_the_parents_reply(void)
{
    PGconn *conn = connect_with(REPLY " " QUERY);

    SEND(conn, "SELECT 1");
    pid_t child = fork();
    if (child == 0) {
        drop_only(conn, PGRES_TUPLES_OK);
        sleep_for(LIMIT * 0.8);
        for (int i = 0; i < 8; i++)
            EXEC(conn, "SELECT pg_sleep(0.1)");
        _exit(0);
    }
    await_child(child);
    PQfinish(conn);
}

static void no_thread_at_the_connect(void)
{
    char conninfo[500];

    has_no_threads = true;
    snprintf(conninfo, sizeof conninfo, "%s " QUERY, test_conninfo());
    PGconn *conn = PQconnectdb(conninfo);
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    CHECK_CONTAINS(PQerrorMessage(conn), "could not set up OXIPQ_QUERY_TIMEOUT: Resource temporarily");
    PQfinish(conn);
}

/* The child sends, waits or polls. Its failure leaves the connection to the parent. */
static void no_thread_in_a_child(void)
{
    PGconn *conn = connect_with("oxipq_reply_timeout=1min");

    for (int way = 0; way < 3; way++) {
        if (way > 0)
            SEND(conn, "SELECT 1");
        pid_t child = fork();
        if (child == 0) {
            has_no_threads = true;
            CHECK(way == 0 ? !PQsendQuery(conn, "SELECT 1") : way == 1 || !PQisBusy(conn));
            if (way > 0)
                drop(PQgetResult(conn), PGRES_FATAL_ERROR);
            CHECK_CONTAINS(PQerrorMessage(conn), "could not start the thread for OXIPQ_REPLY_TIMEOUT");
            PQfinish(conn);
            _exit(0);
        }
        await_child(child);
        if (way > 0)
            drop_only(conn, PGRES_TUPLES_OK);
        EXEC(conn, "SELECT 1");
    }
    PQfinish(conn);
}

static void no_thread_for_the_cancel(void)
{
    PGconn *conn = connect_with(QUERY);

    has_no_threads = true;
    drop(PQexec(conn, "SELECT pg_sleep(15)"), PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQerrorMessage(conn), "No thread could be started to cancel it.");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(child_blocks), SCENARIO(child_polls), SCENARIO(child_cancels),
          SCENARIO(child_reads_the_parents_reply), SCENARIO(no_thread_at_the_connect),
          SCENARIO(no_thread_in_a_child), SCENARIO(no_thread_for_the_cancel))
