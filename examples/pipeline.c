/*
 * Sends the same queries in three ways, and prints what each way costs.
 *
 *     cc -o pipeline pipeline.c $(pkg-config --cflags --libs libpq)
 *     DSN='host=localhost dbname=postgres' ./pipeline [QUERIES]
 */

#define _GNU_SOURCE 1

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <libpq-fe.h>

/* How many queries go out before their results are read. */
enum { BATCH = 100 };

static void require(int condition, PGconn *conn)
{
    if (!condition) {
        fprintf(stderr, "pipeline: %s\n", PQerrorMessage(conn));
        exit(1);
    }
}

static void send_query(PGconn *conn, int number)
{
    char text[16];
    const char *values[] = {text};

    snprintf(text, sizeof text, "%d", number);
    require(PQsendQueryPrepared(conn, "next", 1, values, NULL, NULL, 0), conn);
}

/* A query gives its result and then NULL. */
static void receive_answer(PGconn *conn, int number)
{
    PGresult *result = PQgetResult(conn);

    require(PQresultStatus(result) == PGRES_TUPLES_OK, conn);
    require(atoi(PQgetvalue(result, 0, 0)) == number + 1, conn);
    PQclear(result);
    require(PQgetResult(conn) == NULL, conn);
}

/* A sync gives one result, and no NULL. */
static void receive_sync(PGconn *conn)
{
    PGresult *result = PQgetResult(conn);

    require(PQresultStatus(result) == PGRES_PIPELINE_SYNC, conn);
    PQclear(result);
}

/* A round trip for each query. */
static void one_at_a_time(PGconn *conn, int queries)
{
    for (int i = 0; i < queries; i++) {
        send_query(conn, i);
        receive_answer(conn, i);
    }
}

/* A round trip for each batch. A sync after each query keeps it a transaction of its own. */
static void pipelined(PGconn *conn, int queries, int (*send_sync)(PGconn *))
{
    require(PQenterPipelineMode(conn), conn);
    for (int first = 0; first < queries; first += BATCH) {
        int end = queries - first > BATCH ? first + BATCH : queries;

        for (int i = first; i < end; i++) {
            send_query(conn, i);
            require(send_sync(conn), conn);
        }
        require(PQflush(conn) == 0, conn);
        for (int i = first; i < end; i++) {
            receive_answer(conn, i);
            receive_sync(conn);
        }
    }
    require(PQexitPipelineMode(conn), conn);
}

/* A write for each query. */
static void flushing_syncs(PGconn *conn, int queries)
{
    pipelined(conn, queries, PQpipelineSync);
}

/* A write for each batch. */
static void gathered_syncs(PGconn *conn, int queries)
{
    pipelined(conn, queries, PQsendPipelineSync);
}

/* The rest measures. Defining send() and sendmsg() here lets us count the library's calls. */

static long socket_writes;

ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    socket_writes++;
    return sendto(fd, buffer, size, flags, NULL, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    socket_writes++;
    return syscall(SYS_sendmsg, fd, message, flags);
}

static double milliseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void measure(const char *name, void (*way)(PGconn *, int), PGconn *conn, int queries)
{
    double time = milliseconds(CLOCK_MONOTONIC);
    double cpu = milliseconds(CLOCK_PROCESS_CPUTIME_ID);

    socket_writes = 0;
    way(conn, queries);
    printf("%-20s %9.1f ms %9.1f ms %15ld\n", name, milliseconds(CLOCK_MONOTONIC) - time,
           milliseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu, socket_writes);
}

int main(int argc, char **argv)
{
    int queries = argc > 1 ? atoi(argv[1]) : 20000;
    const char *dsn = getenv("DSN");

    if (queries <= 0) {
        fprintf(stderr, "usage: DSN=conninfo %s [QUERIES]\n", argv[0]);
        return 2;
    }

    PGconn *conn = PQconnectdb(dsn ? dsn : "");
    require(PQstatus(conn) == CONNECTION_OK, conn);

    PGresult *prepared = PQprepare(conn, "next", "SELECT $1::int + 1", 0, NULL);
    require(PQresultStatus(prepared) == PGRES_COMMAND_OK, conn);
    PQclear(prepared);

    printf("%d queries, pipelined in batches of %d\n\n", queries, BATCH);
    printf("%-20s %12s %12s %15s\n", "", "time", "client CPU", "socket writes");
    measure("one at a time", one_at_a_time, conn, queries);
    measure("PQpipelineSync", flushing_syncs, conn, queries);
    measure("PQsendPipelineSync", gathered_syncs, conn, queries);
    PQfinish(conn);
    return 0;
}
