/* Many small queries. */

#include "../report.h"
#include "workloads.h"

#include <poll.h>
#include <sys/param.h>

typedef int (*Sync)(PGconn *);

enum { CONCURRENT_REQUESTS = 32 };

static const char SMALL_QUERY[] = "SELECT $1::text AS id, '7' AS number";
static const char *const parameter[] = {"1234"};
static int parameter_count;

static void prepare(const char *sql)
{
    parameter_count = strchr(sql, '$') != NULL;
    consume(PQprepare(conn, "q", sql, parameter_count, NULL), PGRES_COMMAND_OK);
}

static void start_pipeline(const char *sql)
{
    prepare(sql);
    CHECK(PQenterPipelineMode(conn) && PQsetnonblocking(conn, 1) == 0);
}

static void send_queries(long count, Sync sync)
{
    for (long i = 0; i < count; i++) {
        CHECK(PQsendQueryPrepared(conn, "q", parameter_count, parameter, NULL, NULL, 0));
        CHECK(sync(conn));
    }
}

/* `unsent` is what PQflush last returned. */
static void wait_for_socket(int unsent)
{
    struct pollfd socket = {PQsocket(conn), POLLIN | (unsent ? POLLOUT : 0), 0};

    CHECK(unsent >= 0 && poll(&socket, 1, 60000) == 1 && PQconsumeInput(conn));
}

/* Takes the results that have arrived, up to the `most`th sync. Returns the number of syncs. */
static long take_results(long most, bool keep)
{
    long synced = 0;

    while (synced < most && !PQisBusy(conn)) {
        PGresult *result = PQgetResult(conn);
        if (!result)
            continue;

        ExecStatusType status = PQresultStatus(result);
        CHECK(status == PGRES_PIPELINE_SYNC || status == PGRES_TUPLES_OK);
        synced += status == PGRES_PIPELINE_SYNC;
        read_values(result);
        if (!keep || status == PGRES_PIPELINE_SYNC)
            PQclear(result);
    }
    return synced;
}

/* QUERIES: one round trip each. */
void round_trip(void)
{
    prepare(SMALL_QUERY);
    for (long i = 0; i < arg[0]; i++)
        consume(PQexecPrepared(conn, "q", 1, parameter, NULL, NULL, 0), PGRES_TUPLES_OK);
}

/* QUERIES DEPTH: independent queries, a sync after each, in batches of DEPTH. */
static void run_batches(Sync sync, bool keep)
{
    start_pipeline(SMALL_QUERY);
    for (long sent = 0; sent < arg[0]; sent += arg[1]) {
        long waiting = MIN(arg[1], arg[0] - sent);

        send_queries(waiting, sync);
        while (waiting > 0) {
            int unsent = PQflush(conn);

            if ((waiting -= take_results(waiting, keep)) > 0)
                wait_for_socket(unsent);
        }
    }
}

void pipeline(void)
{
    run_batches(PQsendPipelineSync, false);
}

void pipeline_flushing(void)
{
    run_batches(PQpipelineSync, false);
}

/* As `pipeline`, but no result is freed. */
void kept_results(void)
{
    run_batches(PQsendPipelineSync, true);
}

/*
 * REQUESTS FLUSHING: a web server's event loop on one connection. Each turn starts a request for
 * every one that has finished, flushes, waits, and takes the results that have arrived.
 */
static void serve_requests(const char *sql, long queries_each)
{
    Sync sync = arg[1] ? PQpipelineSync : PQsendPipelineSync;

    run_command("CREATE TEMP TABLE world (id int PRIMARY KEY, number int);"
                "INSERT INTO world SELECT i, i FROM generate_series(1, 2000) i;"
                "CREATE TEMP TABLE fortune AS"
                " SELECT i, repeat('x', 60) FROM generate_series(1, 12) i; ANALYZE world");
    start_pipeline(sql);
    start_measuring();
    for (long started = 0, answered = 0; answered < arg[0] * queries_each;) {
        long admitted = MIN(arg[0], answered / queries_each + CONCURRENT_REQUESTS);

        send_queries((admitted - started) * queries_each, sync);
        started = admitted;

        int unsent = PQflush(conn);
        if (PQisBusy(conn))
            wait_for_socket(unsent);
        answered += take_results(started * queries_each - answered, false);
    }
}

void web_single(void)
{
    serve_requests("SELECT id, number FROM world WHERE id = $1", 1);
}

void web_twenty(void)
{
    serve_requests("SELECT id, number FROM world WHERE id = $1", 20);
}

void web_scan(void)
{
    serve_requests("/*rows 12 2 30*/ SELECT * FROM fortune", 1);
}

void web_updates(void)
{
    serve_requests("UPDATE world SET number = number + 1 WHERE id = $1 RETURNING id, number", 5);
}
