/* Life in somebody else's process. Link with tour.c. */

#include "tour.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static char large[1 << 20];

static void kill_backend(PGconn *victim)
{
    PGconn *conn = connect_to_server();
    char sql[64];

    snprintf(sql, sizeof sql, "SELECT pg_terminate_backend(%d)", PQbackendPID(victim));
    EXEC(conn, sql);
    PQfinish(conn);
    wait_for_socket(victim, POLLRDHUP);
    /* A closed TCP peer takes one more write, and answers it with a reset. */
    send(PQsocket(victim), "", 1, MSG_NOSIGNAL);
    wait_for_socket(victim, POLLHUP);
}

static void closed_peer(void)
{
    enum { SMALL_QUERY, LARGE_PARAMETER, COPY_DATA, GOODBYE, WAYS };
    const char *values[] = {memset(large, 'x', sizeof large - 1)};

    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    for (int way = 0; way < WAYS; way++) {
        PGconn *conn = connect_to_server();
        PGresult *result = NULL;

        if (way == COPY_DATA)
            PQclear(PQexec(conn, "CREATE TEMP TABLE t(a text); COPY t FROM STDIN"));
        kill_backend(conn);
        if (way == SMALL_QUERY)
            result = PQexec(conn, "SELECT 1");
        if (way == LARGE_PARAMETER)
            result = PQexecParams(conn, "SELECT $1", 1, NULL, values, NULL, NULL, 0);
        if (way == COPY_DATA) {
            PQputCopyData(conn, large, sizeof large);
            PQputCopyEnd(conn, NULL);
            result = PQgetResult(conn);
        }
        if (way != GOODBYE)
            PQclear(CHECK_STATUS(result, PGRES_FATAL_ERROR));
        PQfinish(conn);
    }

    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(!sigismember(&blocked, SIGPIPE) && signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static void whole_tour(void)
{
    take_tour(&(Tour){0}, 0);
}

static void finish_cut(PGconn *conn, PGresult *last)
{
    CHECK_INT(PQntuples(CHECK_STATUS(last, PGRES_FATAL_ERROR)), 0);
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQclear(last);
    PQreset(conn);
    check_answers(conn, 1);
    PQfinish(conn);
}

static void cut_amid_rows(void)
{
    PGconn *conn = connect_to_server();

    finish_cut(conn, PQexec(conn, "SELECT generate_series(1, 100000)"));
}

static void cut_amid_a_pipeline(void)
{
    enum { QUERIES = 2000 };
    PGconn *conn = connect_to_server();
    PGresult *result;
    char sql[32];
    int answered = 0;

    CHECK(PQenterPipelineMode(conn));
    for (int i = 0; i < QUERIES; i++) {
        snprintf(sql, sizeof sql, "SELECT %d", i);
        /* The cut may come first. */
        PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0);
    }
    PQpipelineSync(conn);
    while (PQresultStatus(result = PQgetResult(conn)) == PGRES_TUPLES_OK) {
        CHECK_INT(atoi(PQgetvalue(result, 0, 0)), answered++);
        PQclear(result);
        CHECK(!PQgetResult(conn));
    }
    CHECK(answered < QUERIES);
    finish_cut(conn, result);
}

static void cut_amid_a_copy(void)
{
    PGconn *conn = connect_to_server();
    char *row, expected[16];
    int length, rows = 0;

    PQclear(PQexec(conn, "COPY (SELECT generate_series(1, 100000)) TO STDOUT"));
    for (; (length = PQgetCopyData(conn, &row, 0)) > 0; PQfreemem(row)) {
        snprintf(expected, sizeof expected, "%d\n", ++rows);
        CHECK_STR(row, expected);
    }
    CHECK_INT(length, -2);
    finish_cut(conn, PQgetResult(conn));
}

static void cut_amid_a_call(void)
{
    enum { REPEAT = 1622, COUNT = 100000 };
    static int value[COUNT];
    PGconn *conn = connect_to_server();
    PQArgBlock arguments[] = {{1, 0, {.ptr = (int *) "x"}}, {4, 1, {.integer = COUNT}}};
    int length;

    finish_cut(conn, PQfn(conn, REPEAT, value, &length, 0, arguments, LENGTH(arguments)));
}

static void limit_descriptors(rlim_t count)
{
    struct rlimit limit;

    CHECK_INT(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = count;
    CHECK_INT(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static void high_descriptors(void)
{
    limit_descriptors(2 * FD_SETSIZE);
    while (dup(0) < FD_SETSIZE + 100)
        ;

    PGconn *conn = connect_to_server();
    CHECK(PQsocket(conn) > FD_SETSIZE);
    CHECK_INT(PQsocketPoll(PQsocket(conn), 0, 1, -1), 1);
    PQfinish(conn);
    take_tour(&(Tour){0}, 0.01);
}

static void no_descriptors_left(void)
{
    PGconn *first = connect_to_server();
    PGcancelConn *cancel = PQcancelCreate(first);
    int highest = -1, failures = 0;

    limit_descriptors(64);
    for (int fd; (fd = dup(0)) >= 0;)
        highest = fd;
    check_answers(first, 1);
    CHECK(!PQcancelBlocking(cancel));
    CHECK_CONTAINS(PQcancelErrorMessage(cancel), "Too many open files");
    PQcancelFinish(cancel);

    /* Gives back one at a time, so that each that a connection needs is the one that is missing. */
    PGconn *conn = PQconnectdb(test_conninfo());
    for (; PQstatus(conn) != CONNECTION_OK; failures++) {
        CHECK_CONTAINS(PQerrorMessage(conn), "Too many open files");
        CHECK(failures < 8 && close(highest--) == 0);
        PQreset(conn);
    }
    CHECK(failures > 0);
    check_answers(conn, 2);
    PQfinish(conn);
    PQfinish(first);
}

enum { THREADS = 32 };

static pthread_barrier_t all_ready;

static void *work(void *number)
{
    pthread_barrier_wait(&all_ready);

    PGconn *conn = connect_to_server();
    pthread_barrier_wait(&all_ready);
    for (int i = 0; i < 50; i++)
        check_answers(conn, (intptr_t) number * 1000 + i);
    /* It outlives its thread and its connection. */
    PGresult *result = PQexec(conn, "SELECT pg_backend_pid()");
    CHECK_INT(atoi(PQgetvalue(result, 0, 0)), PQbackendPID(conn));
    PQfinish(conn);
    return result;
}

static void many_threads(void)
{
    pthread_t threads[THREADS];

    pthread_barrier_init(&all_ready, NULL, THREADS);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, work, (void *) i), 0);
    for (int i = 0; i < THREADS; i++) {
        void *result;

        CHECK_INT(pthread_join(threads[i], &result), 0);
        CHECK_STR(PQfname(result, 0), "pg_backend_pid");
        PQclear(result);
    }
}

static pthread_mutex_t between_steps = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_done;

static void *keep_connecting(void *unused)
{
    while (!is_done) {
        PostgresPollingStatusType next = PGRES_POLLING_WRITING;
        PGconn *conn = NULL;

        while (next != PGRES_POLLING_OK) {
            pthread_mutex_lock(&between_steps);
            if (conn)
                next = PQconnectPoll(conn);
            else
                conn = PQconnectStart(test_conninfo());
            CHECK(next != PGRES_POLLING_FAILED);
            if (next == PGRES_POLLING_OK)
                PQfinish(conn);
            pthread_mutex_unlock(&between_steps);
            if (next != PGRES_POLLING_OK)
                wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        }
    }
    return unused;
}

/*
 * OpenSSL's own locks do not survive a fork, so a child that uses TLS is made between two of the
 * other thread's steps. One that does not is made at any moment.
 */
static void fork_while_connecting(void)
{
    PGconn *parents = connect_to_server();
    pthread_t thread;

    CHECK_INT(pthread_create(&thread, NULL, keep_connecting, NULL), 0);
    for (int i = 0; i < 40; i++) {
        bool uses_tls = i % 2;
        int status;

        if (uses_tls)
            pthread_mutex_lock(&between_steps);
        pid_t child = fork();
        if (child == 0) {
            PGconn *conn = connect_with(uses_tls ? "" : "sslmode=disable");

            CHECK(PQsslInUse(conn) == uses_tls && PQconnectionUsedPassword(conn));
            check_answers(conn, i);
            PQfinish(conn);
            _exit(0);
        }
        if (uses_tls)
            pthread_mutex_unlock(&between_steps);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        check_answers(parents, i);
    }
    is_done = true;
    CHECK_INT(pthread_join(thread, NULL), 0);
    PQfinish(parents);
}

SCENARIOS(SCENARIO(closed_peer), SCENARIO(whole_tour), SCENARIO(cut_amid_rows),
          SCENARIO(cut_amid_a_pipeline), SCENARIO(cut_amid_a_copy), SCENARIO(cut_amid_a_call),
          SCENARIO(high_descriptors), SCENARIO(no_descriptors_left), SCENARIO(many_threads),
          SCENARIO(fork_while_connecting))
