/*
 * Runs each argument as a query in one pipeline, waiting nowhere but in poll().
 *
 *     cc -o event_loop event_loop.c $(pkg-config --cflags --libs libpq)
 *     DSN='host=localhost dbname=postgres' ./event_loop 'SELECT 1' 'SELECT 1 / 0' 'SELECT 3'
 */

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <libpq-fe.h>

/* Bounds the memory that unsent queries and unread results can take. */
enum { MOST_IN_FLIGHT = 256 };

typedef struct {
    PGconn *conn;
    char **queries;
    int total, sent, finished;
} Pipeline;

static void require(int condition, PGconn *conn)
{
    if (!condition) {
        fprintf(stderr, "event_loop: %s", PQerrorMessage(conn));
        exit(1);
    }
}

/* A real program would watch its other descriptors here too. */
static void wait_for(PGconn *conn, short events)
{
    struct pollfd socket = {.fd = PQsocket(conn), .events = events};

    while (poll(&socket, 1, -1) < 0) {
        if (errno != EINTR) {
            perror("event_loop: poll");
            exit(1);
        }
    }
}

static PGconn *connect_without_blocking(const char *dsn)
{
    PGconn *conn = PQconnectStart(dsn);
    PostgresPollingStatusType state = PGRES_POLLING_WRITING;

    require(PQstatus(conn) != CONNECTION_BAD, conn);
    while (state != PGRES_POLLING_OK) {
        wait_for(conn, state == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        state = PQconnectPoll(conn);
        require(state != PGRES_POLLING_FAILED, conn);
    }
    return conn;
}

/* The sync after each query makes it a transaction of its own, so an error affects no other. */
static void queue_queries(Pipeline *p)
{
    for (; p->sent < p->total && p->sent - p->finished < MOST_IN_FLIGHT; p->sent++) {
        const char *query = p->queries[p->sent];

        require(PQsendQueryParams(p->conn, query, 0, NULL, NULL, NULL, NULL, 0), p->conn);
        require(PQsendPipelineSync(p->conn), p->conn);
    }
}

static void print_result(int number, const PGresult *result)
{
    if (PQresultStatus(result) == PGRES_FATAL_ERROR)
        printf("%d: %s", number, PQresultErrorMessage(result));
    else if (PQntuples(result) > 0 && PQnfields(result) > 0)
        printf("%d: %s\n", number, PQgetvalue(result, 0, 0));
    else
        printf("%d: %s\n", number, PQresStatus(PQresultStatus(result)));
}

/* Takes every result that is complete. PQgetResult() never waits after PQisBusy() has said no. */
static void take_results(Pipeline *p)
{
    while (p->finished < p->sent && !PQisBusy(p->conn)) {
        PGresult *result = PQgetResult(p->conn);

        switch (PQresultStatus(result)) {
        case PGRES_PIPELINE_SYNC:
            p->finished++;
            break;
        case PGRES_COPY_IN:
        case PGRES_COPY_OUT:
        case PGRES_COPY_BOTH:
            fputs("event_loop: COPY does not work in a pipeline\n", stderr);
            exit(1);
        default:
            /* NULL ends the results of one query. On a lost connection, it ends them all. */
            if (result)
                print_result(p->finished + 1, result);
            else
                require(PQstatus(p->conn) == CONNECTION_OK, p->conn);
        }
        PQclear(result);
    }
}

static void run(Pipeline *p)
{
    while (p->finished < p->total) {
        int finished_before = p->finished;

        queue_queries(p);
        int unsent = PQflush(p->conn);
        require(unsent >= 0, p->conn);

        /* Look before waiting: sending may have read input, which poll() will not report again. */
        take_results(p);
        if (p->finished > finished_before)
            continue;

        /* Always wait for input too. A server that cannot send stops reading. */
        wait_for(p->conn, unsent ? POLLIN | POLLOUT : POLLIN);
        require(PQconsumeInput(p->conn), p->conn);
    }
}

int main(int argc, char **argv)
{
    const char *dsn = getenv("DSN");
    PGconn *conn = connect_without_blocking(dsn ? dsn : "");

    require(PQsetnonblocking(conn, 1) == 0, conn);
    require(PQenterPipelineMode(conn), conn);
    run(&(Pipeline){.conn = conn, .queries = argv + 1, .total = argc - 1});
    PQfinish(conn);
    return 0;
}
