/* Seeded random walks over the query, pipeline, row-mode and COPY calls, misuse included. */

#include "network.h"
#include "steps.h"

#include <libpq-events.h>

enum {
    STEPS = 150,
    STEPS_ON_A_LOST_CONNECTION = 12,
    /* Stock also writes whenever 8 kB are pending, and we do not. A step adds under 250 bytes. */
    MOST_STEPS_WITHOUT_A_WRITE = 30,
};

/* Only calls that change nothing. */
static void print_state(const PGconn *conn)
{
    printf("  status %d, pipeline %d, transaction %d, non-blocking %d, written %zu, name %s\n",
           PQstatus(conn), PQpipelineStatus(conn), PQtransactionStatus(conn),
           PQisnonblocking(conn), bytes_written(), PQparameterStatus(conn, "application_name"));
    if (*PQerrorMessage(conn))
        print_string("  PQerrorMessage", PQerrorMessage(conn));
}

/* Sees the results that PQexec() drops, too. */
static int print_each_result(PGEventId event, void *info, void *unused)
{
    (void) unused;
    if (event == PGEVT_RESULTCREATE) {
        const PGEventResultCreate *made = info;
        const char *code = PQresultErrorField(made->result, PG_DIAG_SQLSTATE);

        printf("made %s %s %s\n", PQresStatus(PQresultStatus(made->result)), code ? code : "-",
               PQpipelineStatus(made->conn) == PQ_PIPELINE_OFF ? "alone" : "pipelined");
    }
    return 1;
}

/* With WALK_LOG, the log's lines come in order with all else. The observer has no log. */
static PGconn *connect_for_a_walk(long seed)
{
    if (getenv("WALK_LOG")) {
        setvbuf(stdout, NULL, _IOLBF, 0);
        setenv("OXIPQ_LOG", "/dev/stdout", 1);
    }
    printf("=== seed %ld\n", seed);

    PGconn *conn = connect_to_server();
    CHECK(PQregisterEventProc(conn, print_each_result, "walk", NULL));
    return conn;
}

static void walk(long seed, PGconn *observer)
{
    PGconn *conn = connect_for_a_walk(seed);
    int steps_while_lost = 0, steps_without_a_write = 0;

    seed_random(seed);
    forget_last_walk();
    EXEC(conn, "TRUNCATE items; LISTEN channel; PREPARE known (text) AS VALUES ($1), ('second')");
    /* Tracing changes the paths that bytes take through the library, so try both. */
    if (seed % 2)
        start_trace(conn);
    control_network(conn, observer);
    for (int step = 0; step < STEPS && steps_while_lost < STEPS_ON_A_LOST_CONNECTION; step++) {
        size_t written = bytes_written();

        take_random_step(conn);
        print_state(conn);
        steps_while_lost += PQstatus(conn) == CONNECTION_BAD;
        steps_without_a_write = bytes_written() == written ? steps_without_a_write + 1 : 0;
        if (steps_without_a_write % MOST_STEPS_WITHOUT_A_WRITE == MOST_STEPS_WITHOUT_A_WRITE - 1)
            SHOW_INT(PQflush(conn));
    }
    /* Still under control, so that what it flushes cannot notify the next walk. */
    PQfinish(conn);
    release_network();
}

/* Arguments: the first seed, and how many. */
static void walks(void)
{
    PGconn *observer = connect_to_server();

    for (long i = 0; i < number_argument(1); i++)
        walk(number_argument(0) + i, observer);
    PQfinish(observer);
}

/* What is sent and traced differs with the shortcuts on, so neither is printed. */
static void walk_with_shortcuts(long seed, PGconn *observer, FILE *trace)
{
    PGconn *conn = connect_for_a_walk(seed);

    seed_random(seed);
    forget_last_walk();
    EXEC(observer, "SET client_min_messages = warning; TRUNCATE items;"
                   "DROP TABLE IF EXISTS shapes, other.shapes, outside;"
                   "CREATE TABLE shapes AS SELECT 7 AS a, 2 AS b;"
                   "CREATE TABLE other.shapes AS SELECT '07' AS a;"
                   "CREATE TABLE outside AS SELECT 1 AS a");
    EXEC(conn, "LISTEN channel; PREPARE known (text) AS VALUES ($1), ('second')");
    if (seed % 2)
        PQtrace(conn, trace);
    control_network(conn, observer);
    for (int step = 1; step <= 2 * STEPS && PQstatus(conn) == CONNECTION_OK; step++) {
        take_random_step(conn);
        if (step % (MOST_STEPS_WITHOUT_A_WRITE / 3) == 0)
            PQflush(conn);
        PQconsumeInput(conn);
        printf("  status %d, pipeline %d, transaction %d\n", PQstatus(conn), PQpipelineStatus(conn),
               PQtransactionStatus(conn));
        print_string("  PQerrorMessage", PQerrorMessage(conn));
    }
    PQfinish(conn);
    release_network();
}

/* The same arguments. Says on stderr how many BEGINs were not waited for. */
static void walks_with_shortcuts(void)
{
    PGconn *observer = connect_to_server();
    FILE *trace = fopen("/dev/null", "w");

    remove_delays();
    exercise_shortcuts(observer);
    for (long i = 0; i < number_argument(1); i++)
        walk_with_shortcuts(number_argument(0) + i, observer, trace);
    fprintf(stderr, "%zu\n", pipelined_begins());
    fclose(trace);
    PQfinish(observer);
}

SCENARIOS(SCENARIO(walks), SCENARIO(walks_with_shortcuts))
