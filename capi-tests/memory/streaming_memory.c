/* The memory that streaming takes. Each scenario prints its growth in bytes. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"
#include "support/usage.h"

#include <poll.h>

#define ROWS "SELECT repeat('x', 1000) FROM generate_series(1, %d)"

typedef struct {
    PGconn *conn;
    bool is_copy;
    int rows_left;
} Stream;

/* The first argument is "rows" or "copy". */
static void start(Stream *stream, int rows)
{
    char sql[200];

    stream->is_copy = !strcmp(argument(0), "copy");
    stream->rows_left = rows;
    snprintf(sql, sizeof sql, stream->is_copy ? "COPY (" ROWS ") TO STDOUT" : ROWS, rows);
    CHECK(PQsendQuery(stream->conn, sql));
    if (stream->is_copy)
        PQclear(NEXT(stream->conn, PGRES_COPY_OUT));
    else
        CHECK(PQsetSingleRowMode(stream->conn));
}

/* False if no row has arrived. */
static bool take_row(Stream *stream)
{
    char *row;

    if (stream->rows_left == 0)
        return false;
    if (stream->is_copy) {
        int length = PQgetCopyData(stream->conn, &row, 1);
        if (length == 0)
            return false;
        CHECK_INT(length, 1001);
        PQfreemem(row);
    } else {
        if (PQisBusy(stream->conn))
            return false;
        PQclear(NEXT(stream->conn, PGRES_SINGLE_TUPLE));
    }
    stream->rows_left--;
    return true;
}

static void many_connections(void)
{
    enum { COUNT = 200, ROWS_EACH = 1000 };
    Stream streams[COUNT];
    struct pollfd sockets[COUNT];

    for (int i = 0; i < COUNT; i++)
        streams[i].conn = connect_to_server();
    long before = peak_resident();
    for (int i = 0; i < COUNT; i++) {
        start(&streams[i], ROWS_EACH);
        sockets[i] = (struct pollfd){PQsocket(streams[i].conn), POLLIN, 0};
    }
    for (int running = COUNT; running > 0;) {
        CHECK(poll(sockets, COUNT, -1) > 0);
        for (int i = 0; i < COUNT; i++) {
            if (!sockets[i].revents)
                continue;
            CHECK(PQconsumeInput(streams[i].conn));
            while (take_row(&streams[i])) {
            }
            if (streams[i].rows_left == 0) {
                sockets[i].fd = -1;
                running--;
            }
        }
    }
    printf("%ld\n", peak_resident() - before);
    for (int i = 0; i < COUNT; i++)
        PQfinish(streams[i].conn);
}

static PGconn *reader;
static long bytes_to_come;

/* Every read comes back full, as if the server were always ahead. */
static ssize_t read_in_full(void *buffer, size_t size)
{
    size_t filled = 0;

    while (filled < size && bytes_to_come > 0) {
        wait_for_socket(reader, POLLIN);
        ssize_t count = real_read(PQsocket(reader), (char *) buffer + filled, size - filled);
        CHECK(count > 0);
        filled += count;
        bytes_to_come -= count;
    }
    return filled > 0 ? (ssize_t) filled : real_read(PQsocket(reader), buffer, size);
}

/* The second argument is the number of rows to take after each PQconsumeInput(). */
static void a_few_rows_for_each_read(void)
{
    Stream stream = {.conn = connect_to_server()};
    long before = peak_resident();

    start(&stream, 60000);
    reader = stream.conn;
    bytes_to_come = 1000L * stream.rows_left;
    intercept(PQsocket(reader), (Hooks){.read = read_in_full});
    while (stream.rows_left > 0) {
        CHECK(PQconsumeInput(stream.conn));
        for (int i = number_argument(1); i > 0 && take_row(&stream); i--) {
        }
    }
    printf("%ld\n", peak_resident() - before);
    PQfinish(stream.conn);
}

/* They all arrive with one reply, and the argument says how many to leave in the queue. */
static void drained_notifications(void)
{
    PGconn *conn = connect_to_server();
    long before = current_usage().heap;

    EXEC(conn, "NOTIFY");
    for (int left = 1000000; left > number_argument(0); left--) {
        PGnotify *notification = PQnotifies(conn);
        CHECK(notification);
        PQfreemem(notification);
    }
    printf("%ld\n", current_usage().heap - before);
    PQfinish(conn);
}

/* A pool or a listener looks for input on connections that have had a large result. */
static void idle_connections_are_polled(void)
{
    PGconn *conns[20];
    char sql[200];

    snprintf(sql, sizeof sql, ROWS, 1000);
    for (size_t i = 0; i < LENGTH(conns); i++) {
        conns[i] = connect_to_server();
        reader = conns[i];
        bytes_to_come = 600000;
        intercept(PQsocket(reader), (Hooks){.read = read_in_full});
        EXEC(conns[i], sql);
    }
    long before = current_usage().heap;
    for (size_t i = 0; i < LENGTH(conns); i++)
        CHECK(PQconsumeInput(conns[i]));
    printf("%ld\n", current_usage().heap - before);
    for (size_t i = 0; i < LENGTH(conns); i++)
        PQfinish(conns[i]);
}

SCENARIOS(SCENARIO(many_connections), SCENARIO(a_few_rows_for_each_read),
          SCENARIO(drained_notifications), SCENARIO(idle_connections_are_polled))
