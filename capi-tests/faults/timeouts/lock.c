/* A migration holds a lock, while an application's threads time out, reconnect and try again. */

#include "common.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 8

static char update[80], count_waiters[120];
static atomic_int timeouts, finished;
static pthread_barrier_t unlocked;

static void *serve_requests(void *unused)
{
    PGconn *conn = connect_to_server();

    for (int round = 0; round < number_argument(1); round++) {
        drop(PQexec(conn, update), PGRES_FATAL_ERROR);
        CHECK_CONTAINS(PQerrorMessage(conn), "the limit set by OXIPQ_");
        timeouts++;
        if (PQstatus(conn) == CONNECTION_BAD) {
            PQfinish(conn);
            conn = connect_to_server();
        }
    }
    PQfinish(conn);
    finished++;
    pthread_barrier_wait(&unlocked);
    conn = connect_with("oxipq_reply_timeout=0 oxipq_query_timeout=0");
    EXEC(conn, update);
    PQfinish(conn);
    return unused;
}

static PGconn *connect_directly(void)
{
    char options[500];

    snprintf(options, sizeof options, "%s oxipq_reply_timeout=0 oxipq_query_timeout=0", argument(0));
    PGconn *conn = PQconnectdb(options);
    CHECK_STR(PQerrorMessage(conn), "");
    return conn;
}

/* The arguments are the server's own connection string, and how often each thread tries. Prints the
   most backends that waited at once. */
static void behind_a_lock(void)
{
    PGconn *migration = connect_directly();
    int id = PQbackendPID(migration);
    pthread_t threads[THREADS];
    long most = 0;
    char sql[200];

    snprintf(update, sizeof update, "UPDATE counter_%d SET n = n + 1", id);
    snprintf(count_waiters, sizeof count_waiters,
             "SELECT count(*) FROM pg_locks WHERE relation = 'counter_%d'::regclass AND NOT granted", id);
    snprintf(sql, sizeof sql, "CREATE TABLE counter_%d AS SELECT 0 AS n; COMMIT; BEGIN; LOCK counter_%d",
             id, id);
    EXEC(migration, "BEGIN");
    EXEC(migration, sql);
    CHECK_INT(pthread_barrier_init(&unlocked, NULL, THREADS + 1), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, serve_requests, NULL), 0);
    for (long waiters = 0; finished < THREADS || waiters > 0; sleep_for(0.02)) {
        bool was_finished = finished == THREADS;

        waiters = ask_number(migration, count_waiters);
        most = waiters > most ? waiters : most;
        waiters += !was_finished;
    }
    EXEC(migration, "COMMIT");
    pthread_barrier_wait(&unlocked);
    for (int i = 0; i < THREADS; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
    CHECK_INT(timeouts, THREADS * number_argument(1));
    snprintf(sql, sizeof sql, "SELECT n FROM counter_%d", id);
    CHECK_INT(ask_number(migration, sql), THREADS);
    snprintf(sql, sizeof sql, "DROP TABLE counter_%d", id);
    EXEC(migration, sql);
    PQfinish(migration);
    printf("%ld\n", most);
}

/* The server has all of the commands, and would begin each as the one before it is cancelled. */
static void pipeline_of_many_transactions(void)
{
    PGconn *conn = connect_to_server(), *observer = connect_directly();
    char sql[100];

    snprintf(sql, sizeof sql, "SELECT count(*) FROM pg_stat_activity WHERE pid = %d", PQbackendPID(conn));
    enter_pipeline(conn);
    for (int i = 0; i < 20; i++) {
        SEND(conn, FOR_EVER);
        CHECK(PQsendPipelineSync(conn));
    }
    drop(PQgetResult(conn), PGRES_FATAL_ERROR);
    PQfinish(conn);
    while (ask_number(observer, sql) > 0)
        sleep_for(0.05);
    PQfinish(observer);
}

SCENARIOS(SCENARIO(behind_a_lock), SCENARIO(pipeline_of_many_transactions))
