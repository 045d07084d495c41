/* A non-blocking caller sends to a server that has stopped reading, until it is refused. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"
#include "support/usage.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>

#define GIGABYTE (1024 * MEGABYTE)

static char row[MEGABYTE];
static long swallowed;

static ssize_t stall(int fd, const struct iovec *parts, size_t count)
{
    (void) fd, (void) parts, (void) count;
    errno = EAGAIN;
    return -1;
}

/* Stands in for a server, which would take long over 2 GB. */
static ssize_t swallow(int fd, const struct iovec *parts, size_t count)
{
    (void) fd, (void) count;
    swallowed += parts->iov_len;
    return parts->iov_len;
}

static PGconn *connect_nonblocking(bool is_copy)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE TEMP TABLE t (n int, filler text)");
    PQclear(PQprepare(conn, "", "INSERT INTO t VALUES (split_part($1, E'\\t', 1)::int)", 0, NULL));
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    if (is_copy)
        PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN));
    else
        enter_pipeline(conn);
    memset(row, 'x', sizeof row);
    intercept(PQsocket(conn), (Hooks){.write = stall});
    return conn;
}

static int offer(PGconn *conn, bool is_copy, int number, int size)
{
    row[sprintf(row, "%09d", number)] = '\t';
    row[size - 1] = is_copy ? '\n' : '\0';
    return is_copy ? PQputCopyData(conn, row, size)
                   : PQsendQueryPrepared(conn, "", 1, &(const char *){row}, NULL, NULL, 0);
}

/* Returns how many rows were taken. */
static int fill(PGconn *conn, bool is_copy, int size)
{
    int count = 0, outcome;

    while ((outcome = offer(conn, is_copy, count, size)) == 1)
        if (++count > 2 * GIGABYTE / size)
            FAIL("more than 2 GB were taken");
    CHECK_INT(outcome, 0);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    CHECK_CONTAINS(PQerrorMessage(conn), "cannot allocate memory for output buffer");
    return count;
}

static void flush(PGconn *conn)
{
    for (int unsent; (unsent = PQflush(conn)); wait_for_socket(conn, POLLIN | POLLOUT))
        CHECK_INT(unsent, 1);
}

/* The argument is "copy" or "pipeline". */
static void at_two_gigabytes(void)
{
    bool is_copy = !strcmp(argument(0), "copy");
    PGconn *conn = connect_nonblocking(is_copy);
    long before = address_space();

    /* A buffer that doubles from this size ends at almost 4 GB. */
    SHOW_INT(fill(conn, is_copy, 1000 * 1000));
    CHECK(address_space() - before < 2.2 * GIGABYTE);
    intercept(PQsocket(conn), (Hooks){.write = swallow});
    flush(conn);
    SHOW_INT(swallowed);
    CHECK_INT(offer(conn, is_copy, 0, sizeof row), 1);
    PQfinish(conn);
}

/* A server that takes a little of a long backlog. */
static ssize_t sip(int fd, const struct iovec *parts, size_t count)
{
    (void) fd, (void) parts, (void) count;
    swallowed += 4 * MEGABYTE;
    return 4 * MEGABYTE;
}

/* The backlog stays at 250 MB. What has been sent must not stay in the buffer beside it. */
static void steady_backlog(void)
{
    bool is_copy = !strcmp(argument(0), "copy");
    PGconn *conn = connect_nonblocking(is_copy);
    long before = address_space();

    for (int i = 0; i < 600; i++) {
        bool is_behind = i * MEGABYTE - swallowed >= 250 * MEGABYTE;

        intercept(PQsocket(conn), (Hooks){.write = is_behind ? sip : stall});
        CHECK_INT(offer(conn, is_copy, i, sizeof row), 1);
    }
    CHECK(swallowed > 250 * MEGABYTE);
    CHECK(address_space() - before < 300 * MEGABYTE);
    intercept(PQsocket(conn), (Hooks){.write = swallow});
    PQfinish(conn);
}

/* The second argument is the size of a row. The refused row is offered again. */
static void out_of_memory(void)
{
    bool is_copy = !strcmp(argument(0), "copy");
    PGconn *conn = connect_nonblocking(is_copy);
    int size = number_argument(1);
    struct rlimit before;
    char expected[100];

    CHECK_INT(getrlimit(RLIMIT_AS, &before), 0);
    struct rlimit tight = {address_space() + 10 * MEGABYTE, before.rlim_max};
    CHECK_INT(setrlimit(RLIMIT_AS, &tight), 0);
    long count = fill(conn, is_copy, size);
    CHECK(count * size > 4 * MEGABYTE);
    intercept(-1, (Hooks){0});
    flush(conn);
    CHECK_INT(offer(conn, is_copy, count, size), 1);
    CHECK_INT(setrlimit(RLIMIT_AS, &before), 0);

    CHECK_INT(is_copy ? PQputCopyEnd(conn, NULL) : PQpipelineSync(conn), 1);
    for (int i = 0; i <= (is_copy ? 0 : count); i++) {
        PQclear(NEXT(conn, PGRES_COMMAND_OK));
        EXPECT_NULL(conn);
    }
    if (!is_copy) {
        EXPECT_SYNC(conn);
        CHECK(PQexitPipelineMode(conn));
    }
    SEND(conn, "SELECT count(*) || ' ' || count(DISTINCT n) || ' ' || max(n) FROM t");
    snprintf(expected, sizeof expected, "%ld %ld %ld", count + 1, count + 1, count);
    EXPECT_VALUE(conn, expected);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(at_two_gigabytes), SCENARIO(steady_backlog), SCENARIO(out_of_memory))
