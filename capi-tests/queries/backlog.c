/*
 * What a backlog costs, in bytes that the library copies, and how much PQconsumeInput() reads.
 * The network's pace is set by hooks, so the figures do not depend on the machine's.
 */

/* Fortified headers would define memcpy() and memmove() themselves. */
#undef _FORTIFY_SOURCE

#include "support/intercept/socket.h"
#include "support/pipeline.h"
#include "support/usage.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <sys/param.h>

#define SOCKET_BUFFER 16384

static size_t copied;

void *memmove(void *to, const void *from, size_t size)
{
    static __typeof__(memmove) *real;

    if (!real)
        real = dlsym(RTLD_NEXT, "memmove");
    copied += to == from ? 0 : size;
    return real(to, from, size);
}

void *memcpy(void *to, const void *from, size_t size)
{
    /* Through a pointer, or the compiler would turn this into a call of itself. */
    __typeof__(memmove) *volatile move = memmove;

    return move(to, from, size);
}

/* Counted as a copy even when the block grows in place, which is luck. */
void *realloc(void *block, size_t size)
{
    extern void *__libc_realloc(void *, size_t);

    copied += MIN(malloc_usable_size(block), size);
    return __libc_realloc(block, size);
}

static ssize_t would_block(void)
{
    errno = EAGAIN;
    return -1;
}

/* How much more the socket takes before it is full. */
static size_t write_room;

static ssize_t write_while_there_is_room(int fd, const struct iovec *parts, size_t count)
{
    struct iovec part = {parts->iov_base, MIN(parts->iov_len, write_room)};
    ssize_t written = count > 0 && write_room > 0 ? real_write(fd, &part, 1) : would_block();

    write_room -= MAX(written, 0);
    return written;
}

static int server_socket;
static bool has_read_ready_for_query;

static ssize_t read_and_watch_for_the_end(void *buffer, size_t size)
{
    static uint64_t tail;
    ssize_t count = real_read(server_socket, buffer, size);

    for (ssize_t i = MAX(count - 6, 0); i < count; i++)
        tail = tail << 8 | ((unsigned char *) buffer)[i];
    has_read_ready_for_query = (tail & 0xFFFFFFFFFFFF) == ((uint64_t) 'Z' << 40 | 5 << 8 | 'I');
    return count;
}

static void queue_before_reading(void)
{
    PGconn *conn = connect_to_server();
    long count = number_argument(0);

    PQclear(CHECK_STATUS(PQprepare(conn, "", "SELECT 1", 0, NULL), PGRES_COMMAND_OK));
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    enter_pipeline(conn);
    server_socket = PQsocket(conn);
    intercept(server_socket, (Hooks){write_while_there_is_room, read_and_watch_for_the_end, NULL});
    copied = 0;
    for (long i = 0; i < count; i++)
        CHECK(PQsendQueryPrepared(conn, "", 0, NULL, NULL, NULL, 0));
    CHECK(PQpipelineSync(conn));
    while (write_room = SOCKET_BUFFER, PQflush(conn) != 0)
        wait_for_socket(conn, POLLIN | POLLOUT);
    while (!has_read_ready_for_query) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    for (long i = 0; i < count; i++) {
        CHECK(PQconsumeInput(conn));
        PQclear(NEXT(conn, PGRES_TUPLES_OK));
        EXPECT_NULL(conn);
    }
    PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    printf("%zu\n", copied / count);
    finish_pipeline(conn);
}

/* The server's whole reply, taken from the socket beforehand, so that every read comes back full. */
static struct {
    char *bytes;
    size_t size, read, most_per_read;
} reply = {.most_per_read = SIZE_MAX};

static ssize_t read_reply(void *buffer, size_t size)
{
    size = MIN(MIN(size, reply.most_per_read), reply.size - reply.read);
    memcpy(buffer, reply.bytes + reply.read, size);
    reply.read += size;
    return size > 0 ? (ssize_t) size : would_block();
}

static int always_ready(int events, int timeout)
{
    (void) timeout;
    return events;
}

static PGconn *start_copy(long rows)
{
    PGconn *conn = connect_to_server();
    size_t capacity = 100 * rows + 1000;
    char query[100];

    sprintf(query, "COPY (SELECT repeat('x', 44) FROM generate_series(1, %ld)) TO STDOUT", rows);
    CHECK(PQsendQuery(conn, query));
    reply.bytes = malloc(capacity);
    server_socket = PQsocket(conn);
    while (!has_read_ready_for_query) {
        wait_for_socket(conn, POLLIN);
        ssize_t count = read_and_watch_for_the_end(reply.bytes + reply.size, capacity - reply.size);
        CHECK(count > 0);
        reply.size += count;
    }
    intercept(PQsocket(conn), (Hooks){.read = read_reply, .poll = always_ready});
    PQclear(NEXT(conn, PGRES_COPY_OUT));
    return conn;
}

/* Answers like PQgetCopyData(), and does not wait. */
static int drop_row(PGconn *conn)
{
    char *row;
    int length = PQgetCopyData(conn, &row, 1);

    PQfreemem(row);
    return length;
}

static void finish_copy(PGconn *conn)
{
    PQfinish(conn);
    free(reply.bytes);
}

static void consume_before_each_row(void)
{
    long count = number_argument(0);
    PGconn *conn = start_copy(count);

    copied = 0;
    for (long i = 0; i < count; i++) {
        CHECK(PQconsumeInput(conn));
        CHECK_INT(drop_row(conn), 45);
    }
    printf("%zu\n", copied / count);
    CHECK_INT(drop_row(conn), -1);
    PQclear(NEXT(conn, PGRES_COMMAND_OK));
    finish_copy(conn);
}

static size_t consume(PGconn *conn)
{
    size_t before = reply.read;

    CHECK(PQconsumeInput(conn));
    return reply.read - before;
}

static void reads_of_a_caller_that_keeps_up(void)
{
    PGconn *conn = start_copy(150000);

    for (int i = 0; i < 5; i++) {
        while (drop_row(conn) > 0)
            continue;
        printf("%zu\n", consume(conn));
    }
    finish_copy(conn);
}

static void reads_of_a_caller_that_is_behind(void)
{
    PGconn *conn = start_copy(150000);

    while (reply.read < MEGABYTE + 100)
        consume(conn);
    for (int i = 0; i < 2; i++)
        printf("%zu\n", consume(conn));
    finish_copy(conn);
}

static void a_short_read_ends_the_call(void)
{
    reply.most_per_read = 1000;
    PGconn *conn = start_copy(1000);

    CHECK_INT(consume(conn), 1000);
    finish_copy(conn);
}

SCENARIOS(SCENARIO(queue_before_reading), SCENARIO(consume_before_each_row),
          SCENARIO(reads_of_a_caller_that_keeps_up), SCENARIO(reads_of_a_caller_that_is_behind),
          SCENARIO(a_short_read_ends_the_call))
