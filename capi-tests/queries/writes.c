/* When the library writes to its socket, how often, and from whose memory. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_THRESHOLD = 56 * 1024, SYNC_SIZE = 5, LARGE = 1 << 20 };

static int writes;
static size_t bytes;
static char payload[LARGE + 1];
static size_t bytes_from_payload;

/* Stops the clock by which bytes become overdue, so that no count depends on our pace. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){0};
    return clock == CLOCK_MONOTONIC_COARSE ? 0 : syscall(SYS_clock_gettime, clock, now);
}

static void record(const struct iovec *parts, size_t length)
{
    writes++;
    bytes += length;
    for (; length > 0; parts++) {
        size_t taken = parts->iov_len < length ? parts->iov_len : length;

        if ((uintptr_t) parts->iov_base - (uintptr_t) payload < sizeof payload)
            bytes_from_payload += taken;
        length -= taken;
    }
}

/* Like a socket with endless room, so that no count depends on how fast the server reads. */
static ssize_t write_whole(int fd, const struct iovec *parts, size_t count)
{
    size_t length = 0;

    for (size_t i = 0; i < count; i++) {
        for (struct iovec rest = parts[i]; rest.iov_len > 0;) {
            CHECK_INT(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1), 1);
            ssize_t written = real_write(fd, &rest, 1);
            CHECK(written > 0);
            rest = (struct iovec){(char *) rest.iov_base + written, rest.iov_len - written};
        }
        length += parts[i].iov_len;
    }
    record(parts, length);
    return length;
}

static void count_from_here(PGconn *conn)
{
    intercept(PQsocket(conn), (Hooks){.write = write_whole});
    writes = bytes = bytes_from_payload = 0;
}

static PGconn *counted_pipeline(void)
{
    PGconn *conn = connect_to_server();

    enter_pipeline(conn);
    count_from_here(conn);
    return conn;
}

static const char *payload_of(size_t length)
{
    memset(payload, 'x', length);
    payload[length] = '\0';
    return payload;
}

static void twenty_queries(int (*sync)(PGconn *), int writes_before_flush, int writes_after)
{
    PGconn *conn = counted_pipeline();

    for (int i = 0; i < 20; i++) {
        SEND(conn, "SELECT $1", "word");
        CHECK_INT(sync(conn), 1);
    }
    CHECK_INT(writes, writes_before_flush);
    CHECK_INT(PQflush(conn), 0);
    for (int i = 0; i < 20; i++) {
        EXPECT_VALUE(conn, "word");
        EXPECT_SYNC(conn);
    }
    CHECK_INT(writes, writes_after);
    SHOW_INT(bytes);
    finish_pipeline(conn);
}

static void syncs_that_wait(void)
{
    twenty_queries(PQsendPipelineSync, 0, 1);
}

static void syncs_that_flush(void)
{
    twenty_queries(PQpipelineSync, 20, 20);
}

static void flush_request_waits(void)
{
    PGconn *conn = counted_pipeline();

    SEND(conn, "SELECT 1");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    CHECK_INT(PQisBusy(conn), 1);
    CHECK_INT(PQconsumeInput(conn), 1);
    CHECK_INT(writes, 0);

    /* Only in non-blocking mode does reading flush. Changing the mode flushes too. */
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK_INT(writes, 1);
    SEND(conn, "SELECT 2");
    CHECK_INT(PQsendFlushRequest(conn), 1);
    CHECK_INT(writes, 1);
    CHECK_INT(PQconsumeInput(conn), 1);
    CHECK_INT(writes, 2);
    EXPECT_VALUE(conn, "1");
    EXPECT_VALUE(conn, "2");
    CHECK_INT(writes, 2);
    finish_pipeline(conn);
}

static void aborted_pipeline_flushes_each_command(void)
{
    PGconn *conn = counted_pipeline();

    SEND(conn, "SELECT 1 / 0");
    EXPECT_ERROR(conn, "22012");
    count_from_here(conn);
    SEND(conn, "SELECT 1");
    CHECK_INT(writes, 1);
    CHECK_INT(PQsendPipelineSync(conn), 1);
    CHECK_INT(writes, 2);
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

static ssize_t write_nothing(int fd, const struct iovec *parts, size_t count)
{
    (void) fd, (void) count;
    record(parts, 0);
    errno = EAGAIN;
    return -1;
}

static int fail_to_wait(int events, int timeout)
{
    (void) events, (void) timeout;
    errno = ENOMEM;
    return -1;
}

static void failed_flush_queues_no_sync(void)
{
    PGconn *conn = counted_pipeline();

    intercept(PQsocket(conn), (Hooks){.write = write_nothing, .poll = fail_to_wait});
    CHECK_INT(PQpipelineSync(conn), 0);
    SHOW_STR(PQerrorMessage(conn));
    count_from_here(conn);
    CHECK_INT(PQisBusy(conn), 0);
    finish_pipeline(conn);
}

/* The scenarios from here on hold for our library alone. */

/* Argument: the threshold. Each call that gathers writes when, and only when, it is reached. */
static void threshold(void)
{
    static int (*const calls[])(PGconn *) = {PQsendFlushRequest, PQsendPipelineSync};
    size_t limit = number_argument(0);

    for (size_t i = 0; i < LENGTH(calls); i++) {
        PGconn *conn = counted_pipeline();
        size_t pending = 0;

        do {
            CHECK_INT(writes, 0);
            CHECK_INT(calls[i](conn), 1);
            pending += SYNC_SIZE;
        } while (pending < limit);
        CHECK_INT(writes, 1);
        CHECK_INT(bytes, pending);
        intercept(-1, (Hooks){0});
        PQfinish(conn);
    }
}

static void small_commands_gather(void)
{
    enum { COMMANDS = 1500 };
    PGconn *conn = counted_pipeline();

    for (int i = 0; i < COMMANDS; i++)
        SEND(conn, "SELECT length($1)", payload_of(100));
    CHECK_INT(PQpipelineSync(conn), 1);
    CHECK_INT(writes, bytes / DEFAULT_THRESHOLD + 1);
    CHECK_INT(bytes_from_payload, 0);
    for (int i = 0; i < COMMANDS; i++)
        EXPECT_VALUE(conn, "100");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

/* On a full socket every flush is one refused write, so the writes count the flushes. */
static void sync_past_the_threshold_flushes_once(void)
{
    PGconn *conn = counted_pipeline();

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    intercept(PQsocket(conn), (Hooks){.write = write_nothing});
    for (int i = 0; i < DEFAULT_THRESHOLD / SYNC_SIZE; i++)
        CHECK_INT(PQsendFlushRequest(conn), 1);
    CHECK_INT(writes, 0);
    CHECK_INT(PQpipelineSync(conn), 1);
    CHECK_INT(writes, 1);

    SEND(conn, "SELECT length($1)", payload_of(2 * DEFAULT_THRESHOLD));
    CHECK_INT(writes, 2);
    CHECK_INT(PQpipelineSync(conn), 1);
    CHECK_INT(writes, 3);
    CHECK_INT(PQflush(conn), 1);

    /* What could not leave was copied, so the caller may reuse its memory. */
    memset(payload, 0, sizeof payload);
    count_from_here(conn);
    CHECK_INT(PQflush(conn), 0);
    CHECK_INT(bytes_from_payload, 0);
    EXPECT_SYNC(conn);
    EXPECT_VALUE(conn, "114688");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

static void check_one_write_from_payload(PGconn *conn)
{
    CHECK_INT(writes, 1);
    CHECK(bytes_from_payload >= LARGE);
    count_from_here(conn);
}

static void large_payloads_are_not_copied(void)
{
    PGconn *conn = counted_pipeline();

    /* What was pending leaves in the same write. */
    SEND(conn, "SELECT 'pending'");
    SEND(conn, "SELECT length($1)", payload_of(LARGE));
    check_one_write_from_payload(conn);
    CHECK_INT(PQpipelineSync(conn), 1);
    EXPECT_VALUE(conn, "pending");
    EXPECT_VALUE(conn, "1048576");
    EXPECT_SYNC(conn);
    CHECK_INT(PQexitPipelineMode(conn), 1);

    EXEC(conn, "CREATE TEMP TABLE lines (line text)");
    CHECK_INT(PQsendQuery(conn, "COPY lines FROM STDIN"), 1);
    EXPECT(conn, PGRES_COPY_IN);
    count_from_here(conn);
    CHECK_INT(PQputCopyData(conn, "short\n", 6), 1);
    CHECK_INT(PQputCopyData(conn, payload, LARGE), 1);
    check_one_write_from_payload(conn);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);

    static const char query[] = "SELECT sum(length(line)) FROM lines -- ";
    memcpy(payload, query, strlen(query));
    count_from_here(conn);
    EXEC(conn, payload);
    check_one_write_from_payload(conn);
    CHECK_INT(PQsendQueryParams(conn, payload, 0, NULL, NULL, NULL, NULL, 0), 1);
    check_one_write_from_payload(conn);
    EXPECT_VALUE(conn, "1048581");
    finish_pipeline(conn);
}

/* A second packet would wake the server again. */
static void a_write_of_mid_sized_rows_fits_one_packet(void)
{
    enum { LARGEST_PACKET = 65483, ROWS = 12 };
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE TEMP TABLE t (x text)");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN WHERE false"), PGRES_COPY_IN));
    for (int size = 10000; size <= 60000; size += 2000) {
        const char *row = payload_of(size);

        count_from_here(conn);
        for (int i = 0; i < ROWS; i++) {
            bytes = 0;
            CHECK_INT(PQputCopyData(conn, row, size), 1);
            CHECK(bytes <= LARGEST_PACKET);
        }
        CHECK(writes <= (size <= 32000 ? ROWS / 2 : ROWS));
        CHECK_INT(PQflush(conn), 0);
    }
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_COMMAND_OK));
    PQfinish(conn);
}

static void payload_source(void)
{
    PGconn *conn = counted_pipeline();

    SEND(conn, "SELECT length($1)", payload_of(LARGE));
    CHECK_INT(PQpipelineSync(conn), 1);
    EXPECT_VALUE(conn, "1048576");
    EXPECT_SYNC(conn);
    printf("uncopied: %zu\n", bytes_from_payload);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(syncs_that_wait), SCENARIO(syncs_that_flush), SCENARIO(flush_request_waits),
          SCENARIO(aborted_pipeline_flushes_each_command), SCENARIO(failed_flush_queues_no_sync),
          SCENARIO(threshold), SCENARIO(small_commands_gather), SCENARIO(payload_source),
          SCENARIO(sync_past_the_threshold_flushes_once), SCENARIO(large_payloads_are_not_copied),
          SCENARIO(a_write_of_mid_sized_rows_fits_one_packet))
