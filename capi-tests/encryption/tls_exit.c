/* TLS while the process exits. An argument makes the application OpenSSL's first user. */

#include "support/test.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <openssl/ssl.h>

enum { THREADS = 4, EXIT_WORK_MICROSECONDS = 30000 };

/* Handlers run in reverse order, so this one runs after any that OpenSSL registers. */
static void at_the_very_end(void (*handler)(void))
{
    CHECK_INT(atexit(handler), 0);
    if (argument_count() > 0)
        CHECK_INT(OPENSSL_init_ssl(0, NULL), 1);
}

static sem_t connections;

static void *connect_for_ever(void *unused)
{
    for (;;) {
        PGconn *conn = PQconnectdb(test_conninfo());

        if (PQsslInUse(conn))
            sem_post(&connections);
        PQfinish(conn);
    }
    return unused;
}

static void work(void)
{
    usleep(EXIT_WORK_MICROSECONDS);
}

static void return_while_threads_connect(void)
{
    pthread_t thread;

    CHECK_INT(sem_init(&connections, 0, 0), 0);
    at_the_very_end(work);
    for (int i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&thread, NULL, connect_for_ever, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_INT(sem_wait(&connections), 0);
}

static PGconn *established, *half_way;

static PostgresPollingStatusType poll_after(PostgresPollingStatusType next)
{
    wait_for_socket(half_way, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
    return PQconnectPoll(half_way);
}

static void report_and_finish(const char *label, PGconn *conn)
{
    PGresult *result = PQstatus(conn) == CONNECTION_OK ? PQexec(conn, "SELECT 'works'") : NULL;

    print_string(label, PQntuples(result) ? PQgetvalue(result, 0, 0) : PQerrorMessage(conn));
    PQclear(result);
    PQfinish(conn);
}

static void use_each_connection(void)
{
    PostgresPollingStatusType next = PGRES_POLLING_READING;

    report_and_finish("established", established);
    report_and_finish("new", PQconnectdb(test_conninfo()));
    while (next != PGRES_POLLING_OK && next != PGRES_POLLING_FAILED)
        next = poll_after(next);
    report_and_finish("half way", half_way);
}

static void connect_in_an_exit_handler(void)
{
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;

    at_the_very_end(use_each_connection);
    established = connect_to_server();
    half_way = PQconnectStart(test_conninfo());
    while (!PQsslInUse(half_way))
        next = poll_after(next);
}

SCENARIOS(SCENARIO(return_while_threads_connect), SCENARIO(connect_in_an_exit_handler))
