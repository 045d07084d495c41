/*
 * Serves requests as a web application does, with a new connection for each. It does so twice,
 * without oxipq's speed settings and with them, and prints what a request costs.
 *
 *     cc -o requests requests.c $(pkg-config --cflags --libs libpq)
 *     DSN='host=localhost dbname=postgres' ./requests [REQUESTS]
 */

#define _GNU_SOURCE 1

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <libpq-fe.h>

static void expect(PGresult *result, ExecStatusType status, PGconn *conn)
{
    if (PQresultStatus(result) != status) {
        fprintf(stderr, "requests: %s", PQerrorMessage(conn));
        exit(1);
    }
    PQclear(result);
}

static void command(PGconn *conn, const char *sql)
{
    expect(PQexec(conn, sql), PGRES_COMMAND_OK, conn);
}

/* Three round trips, as PHP's PDO takes for each query. */
static void query(PGconn *conn, const char *sql, const char *value)
{
    expect(PQprepare(conn, "query", sql, 0, NULL), PGRES_COMMAND_OK, conn);
    expect(PQexecPrepared(conn, "query", 1, &value, NULL, NULL, 0), PGRES_TUPLES_OK, conn);
    command(conn, "DEALLOCATE query");
}

/* It only reads, since the database may be yours. Returns the id of the server's process. */
static int serve_request(const char *dsn)
{
    PGconn *conn = PQconnectdb(dsn);
    int backend = PQbackendPID(conn);

    if (PQstatus(conn) != CONNECTION_OK) {
        fprintf(stderr, "requests: %s", PQerrorMessage(conn));
        exit(1);
    }
    query(conn, "SELECT typlen FROM pg_type WHERE typname = $1", "int4");
    query(conn, "SELECT relkind FROM pg_class WHERE relname = $1", "pg_type");
    query(conn, "SELECT amtype FROM pg_am WHERE amname = $1", "btree");
    command(conn, "BEGIN");
    query(conn, "SELECT lanpltrusted FROM pg_language WHERE lanname = $1", "sql");
    query(conn, "SELECT nspowner FROM pg_namespace WHERE nspname = $1", "public");
    command(conn, "COMMIT");
    PQfinish(conn);
    return backend;
}

/* The rest measures. */

static double milliseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static double measure(const char *name, const char *dsn, int requests)
{
    double time = milliseconds(CLOCK_MONOTONIC);
    double cpu = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
    int logins = 0, last_backend = 0;

    for (int i = 0; i < requests; i++) {
        int backend = serve_request(dsn);

        logins += backend != last_backend;
        last_backend = backend;
    }
    time = (milliseconds(CLOCK_MONOTONIC) - time) / requests;
    cpu = (milliseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / requests;
    printf("%-20s %9.2f ms %9.2f ms %15d\n", name, time, cpu, logins);
    return time;
}

/* A real program gets these from whatever starts it. Each connect reads them. */
static void set(const char *pool, const char *statement_cache, const char *pipeline_begin)
{
    setenv("OXIPQ_POOL", pool, 1);
    setenv("OXIPQ_STATEMENT_CACHE", statement_cache, 1);
    setenv("OXIPQ_PIPELINE_BEGIN", pipeline_begin, 1);
}

int main(int argc, char **argv)
{
    int requests = argc > 1 ? atoi(argv[1]) : 200;
    const char *dsn = getenv("DSN") ? getenv("DSN") : "";

    if (requests <= 0) {
        fprintf(stderr, "usage: DSN=conninfo %s [REQUESTS]\n", argv[0]);
        return 2;
    }
    printf("%d requests, each with a connect and five queries\n\n", requests);
    printf("%-20s %12s %12s %15s\n", "", "time each", "client CPU", "logins");
    set("0", "0", "0");
    double before = measure("no setting", dsn, requests);
    set("4", "100", "1");
    double after = measure("with the settings", dsn, requests);
    printf("\n%.1f times as fast with OXIPQ_POOL=4 OXIPQ_STATEMENT_CACHE=100 "
           "OXIPQ_PIPELINE_BEGIN=1\n",
           before / after);
    return 0;
}
