/* COPY IN of many small rows. The tests look at the messages that carry them. */

#include <arpa/inet.h>
#include <poll.h>

#include "support/pipeline.h"

enum { ROWS = 3000, LARGE = 20000 };

static PGconn *begin(const char *format)
{
    char sql[64];
    PGconn *conn = connect_to_server();

    EXEC(conn, "BEGIN");
    EXEC(conn, "CREATE TEMP TABLE t (n int, v text) ON COMMIT DROP");
    snprintf(sql, sizeof sql, "COPY t FROM STDIN (FORMAT %s)", format);
    PQclear(CHECK_STATUS(PQexec(conn, sql), PGRES_COPY_IN));
    start_trace(conn);
    seed_random(1);
    return conn;
}

static void put(PGconn *conn, const void *bytes, int length)
{
    CHECK_INT(PQputCopyData(conn, bytes, length), 1);
}

static void put_rows(PGconn *conn, int count)
{
    char row[32];

    for (int n = 0; n < count; n++)
        put(conn, row, sprintf(row, "%d\trow %d\n", n, n));
}

static void finish(PGconn *conn, int rows)
{
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PGresult *result = NEXT(conn, PGRES_COMMAND_OK);
    CHECK_INT(atoi(PQcmdTuples(result)), rows);
    PQclear(result);
    EXPECT_NULL(conn);
    PQuntrace(conn);
    print_and_clear(CHECK_STATUS(
        PQexec(conn, "SELECT sum(n), md5(string_agg(v, ',' ORDER BY n)) FROM t"), PGRES_TUPLES_OK));
    EXEC(conn, "COMMIT");
    PQfinish(conn);
}

static void text(void)
{
    PGconn *conn = begin("text");

    put_rows(conn, ROWS);
    finish(conn, ROWS);
}

/* A call for each field, as drivers make them. */
static void binary(void)
{
    PGconn *conn = begin("binary");

    put(conn, "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);
    for (int n = 0; n < ROWS; n++) {
        char value[16];
        int length = sprintf(value, "row %d", n);

        put(conn, "\0\2", 2);
        put(conn, (uint32_t[]){htonl(4), htonl(n), htonl(length)}, 12);
        put(conn, value, length);
    }
    put(conn, "\377\377", 2);
    finish(conn, ROWS);
}

/* Small and large rows, with flushes between them, on a socket that is often full. */
static void mixed_and_nonblocking(void)
{
    static char row[LARGE + 16];
    PGconn *conn = begin("csv");
    int small = 4096;

    PQuntrace(conn);
    CHECK_INT(setsockopt(PQsocket(conn), SOL_SOCKET, SO_SNDBUF, &small, sizeof small), 0);
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    for (int n = 0; n < ROWS; n++) {
        int at = sprintf(row, "%d,", n), width = random_below(random_below(50) ? 40 : LARGE);

        memset(row + at, 'a' + n % 26, width);
        row[at + width] = '\n';
        put(conn, row, at + width + 1);
        if (random_below(100) == 0)
            CHECK(PQflush(conn) >= 0);
    }
    finish(conn, ROWS);
}

/* The error names the same line and the same bytes, wherever the messages end. */
static void bad_rows(void)
{
    const char *const rows[] = {"x\ty\n", "1\t\xe2\n", "1\t\xff\n", "1\t2\t3\n", "1\tcr\r\n"};

    for (size_t i = 0; i < LENGTH(rows); i++) {
        PGconn *conn = begin("text");

        PQuntrace(conn);
        put_rows(conn, 100);
        put(conn, rows[i], strlen(rows[i]));
        put_rows(conn, 100);
        CHECK_INT(PQputCopyEnd(conn, NULL), 1);
        PGresult *result = NEXT(conn, PGRES_FATAL_ERROR);
        CHECK_CONTAINS(PQresultErrorMessage(result), "line 101");
        print_and_clear(result);
        PQfinish(conn);
    }
}

static void both_ways(void)
{
    PGconn *conn = connect_to_server();

    PQclear(CHECK_STATUS(PQexec(conn, "START_REPLICATION"), PGRES_COPY_BOTH));
    put_rows(conn, 3);
    /* Once the server's half has ended, the rest looks like a COPY IN. */
    CHECK_INT(PQflush(conn), 0);
    CHECK_INT(PQgetCopyData(conn, &(char *){NULL}, 0), -1);
    PQclear(NEXT(conn, PGRES_COPY_IN));
    put_rows(conn, 3);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(text), SCENARIO(binary), SCENARIO(mixed_and_nonblocking), SCENARIO(bad_rows),
          SCENARIO(both_ways))
