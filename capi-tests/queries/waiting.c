/*
 * How the library waits for a reply. The server is real, but the clock is simulated: each reply is
 * fetched whole, and then handed to the library at a chosen pace. So no test depends on timing.
 */

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "support/intercept/socket.h"
#include "support/test.h"

enum { PIECE = 8192, OVERSLEEP = 100 };

static struct {
    /* Microseconds until the first piece, between pieces, and lost in each sched_yield(). */
    long latency, interval, yield;
    size_t piece;
    /* What the kernel says of the socket's buffers. */
    int buffer;
} pace = {.piece = PIECE, .buffer = 6 << 20};

static struct {
    long sleeps, pauses, polls;
    /* The shortest pauses that began although something had arrived. */
    long needless_pauses;
    size_t largest_backlog;
} count;

static long now, sent_at;
static char reply[16 << 20];
static size_t length, taken;

static size_t readable(void)
{
    long streaming = now - sent_at - pace.latency;
    size_t arrived = streaming < 0 ? 0 : (size_t) (1 + streaming / pace.interval) * pace.piece;

    return (arrived < length ? arrived : length) - taken;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void) clock;
    *time = (struct timespec){now / 1000000, now % 1000000 * 1000};
    return 0;
}

int nanosleep(const struct timespec *time, struct timespec *left)
{
    (void) left;
    CHECK(time->tv_sec == 0 && time->tv_nsec <= 750000);
    count.needless_pauses += time->tv_nsec <= 50000 && readable();
    now += time->tv_nsec / 1000 + OVERSLEEP;
    count.pauses++;
    return 0;
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    if (level != SOL_SOCKET || (name != SO_RCVBUF && name != SO_SNDBUF))
        return syscall(SYS_getsockopt, fd, level, name, value, size);
    memcpy(value, &pace.buffer, sizeof(pace.buffer));
    return 0;
}

int sched_yield(void)
{
    now += pace.yield;
    return 0;
}

static ssize_t write_and_fetch(int fd, const struct iovec *parts, size_t parts_count)
{
    ssize_t written = real_write(fd, parts, parts_count);

    length = taken = 0;
    sent_at = now;
    while (length < 6 || memcmp(reply + length - 6, "Z\0\0\0\5I", 6) != 0) {
        CHECK_INT(ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, NULL, NULL), 1);
        ssize_t got = real_read(fd, reply + length, sizeof(reply) - length);
        CHECK(got > 0);
        length += got;
    }
    return written;
}

static ssize_t read_at_pace(void *buffer, size_t size)
{
    if (readable() > count.largest_backlog)
        count.largest_backlog = readable();
    size = size < readable() ? size : readable();
    memcpy(buffer, reply + taken, size);
    taken += size;
    errno = EAGAIN;
    return size ? (ssize_t) size : -1;
}

static int poll_at_pace(int events, int timeout)
{
    CHECK_INT(events, POLLIN);
    now++;
    count.polls += timeout == 0;
    count.sleeps += timeout != 0 && !readable();
    while (timeout != 0 && !readable())
        now++;
    return readable() ? POLLIN : 0;
}

static PGconn *paced_connection(const char *options, long latency, long interval)
{
    PGconn *conn = connect_with(options);

    pace.latency = latency;
    pace.interval = interval;
    intercept(PQsocket(conn), (Hooks){write_and_fetch, read_at_pace, poll_at_pace});
    return conn;
}

static void finish(PGconn *conn)
{
    intercept(-1, (Hooks){0});
    PQfinish(conn);
}

static const char *rows_query(int rows)
{
    static char sql[100];

    snprintf(sql, sizeof(sql), "SELECT repeat('x', 1000) FROM generate_series(1, %d)", rows);
    return sql;
}

static void check_rows(PGresult *result, int rows)
{
    CHECK_INT(PQntuples(CHECK_STATUS(result, PGRES_TUPLES_OK)), rows);
    CHECK_INT(strspn(PQgetvalue(result, rows - 1, 0), "x"), 1000);
    PQclear(result);
}

static void fetch(PGconn *conn, int rows)
{
    check_rows(PQexec(conn, rows_query(rows)), rows);
}

/* As a driver does that waits for the socket itself. */
static void fetch_in_own_loop(PGconn *conn, int rows)
{
    CHECK(PQsendQuery(conn, rows_query(rows)));
    while (PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    check_rows(PQgetResult(conn), rows);
    CHECK(!PQgetResult(conn));
}

static void check_was_batched(void)
{
    CHECK(count.pauses > 0);
    CHECK((count.sleeps + count.pauses) * 5 < (long) length / PIECE);
}

static void long_result_is_batched(void)
{
    PGconn *conn = paced_connection("", 50, 20);

    fetch(conn, 10000);
    check_was_batched();

    /* The next reply starts afresh. */
    count.pauses = 0;
    fetch(conn, 200);
    CHECK_INT(count.pauses, 0);
    finish(conn);
}

/* The program spends a microsecond on every `rows_per_microsecond` rows. */
static void copy_out(PGconn *conn, int rows_per_microsecond)
{
    int rows = 0;

    PQclear(CHECK_STATUS(PQexec(conn, "COPY (SELECT repeat('x', 1000) FROM "
                                      "generate_series(1, 16000)) TO STDOUT"),
                         PGRES_COPY_OUT));
    for (char *row; PQgetCopyData(conn, &row, 0) == 1001; PQfreemem(row))
        now += ++rows % rows_per_microsecond == 0;
    CHECK_INT(rows, 16000);
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_COMMAND_OK));
}

/* Each piece is a whole batch, and the server would pay for waking us for every one. */
static void large_pieces_are_batched(void)
{
    PGconn *conn = paced_connection("", 50, 60);

    pace.piece = 256 << 10;
    copy_out(conn, 16);
    CHECK(count.pauses > 0 && count.sleeps * 2 < (long) (length / pace.piece));
    finish(conn);
}

/* Counting the program's own time, a batch gathers in less than the shortest pause. */
static void short_pause_needs_an_empty_socket(void)
{
    PGconn *conn = paced_connection("", 50, 2);

    copy_out(conn, 8);
    CHECK(count.pauses > 0);
    CHECK_INT(count.needless_pauses, 0);
    finish(conn);
}

/* Half of a buffer is the kernel's overhead. A batch that filled the rest would block the server. */
static void batch_fits_a_small_buffer(void)
{
    PGconn *conn = paced_connection("", 50, 20);

    for (pace.buffer = 512 << 10; pace.buffer >= 32 << 10; pace.buffer /= 2) {
        for (pace.interval = 5; pace.interval <= 40; pace.interval *= 2) {
            count.largest_backlog = 0;
            copy_out(conn, 1000);
            CHECK(count.largest_backlog <= (size_t) pace.buffer / 2);
        }
    }
    CHECK(count.pauses > 0);
    finish(conn);
}

/*
 * Linux rounds each write up, in steps. These are the sizes that waste the most, and how many writes
 * a default socket takes before it blocks the server. Small writes carry a notice or a short reply.
 */
static void batch_fits_a_unix_socket(void)
{
    static const struct {
        size_t size, writes;
    } steps[] = {{100, 278}, {193, 167}, {705, 93}, {1729, 49}, {3777, 44}, {PIECE, 24}};
    PGconn *conn = paced_connection("", 50, 20);

    pace.buffer = 208 << 10;
    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        pace.piece = steps[step].size;
        count.pauses = count.largest_backlog = 0;
        for (pace.interval = 2; pace.interval <= 64; pace.interval *= 2)
            fetch(conn, pace.piece < 1000 ? 8 * pace.piece : 8000);
        CHECK(count.pauses > 0);
        CHECK(count.largest_backlog <= steps[step].writes * pace.piece);
    }
    finish(conn);
}

static void long_copy_is_batched(void)
{
    PGconn *conn = paced_connection("", 50, 20);

    copy_out(conn, 1000);
    check_was_batched();
    finish(conn);
}

static void check_never_pauses(const char *options, long interval, void (*run)(PGconn *, int))
{
    PGconn *conn = paced_connection(options, 50, interval);

    run(conn, 5000);
    CHECK_INT(count.pauses, 0);
    CHECK(count.sleeps >= (long) length / PIECE);
    finish(conn);
}

static void slow_reply_is_not_batched(void)
{
    check_never_pauses("", 400, fetch);
}

static void replication_is_not_batched(void)
{
    check_never_pauses("replication=database", 20, fetch);
}

static void callers_own_loop_is_not_batched(void)
{
    check_never_pauses("", 20, fetch_in_own_loop);
}

static void round_trips(PGconn *conn, int times, void (*run)(PGconn *, int))
{
    count.sleeps = count.polls = 0;
    while (times-- > 0)
        run(conn, 1);
}

static void no_polling_by_default(void)
{
    PGconn *conn = paced_connection("", 40, 20);

    round_trips(conn, 20, fetch);
    CHECK_INT(count.sleeps, 20);
    round_trips(conn, 20, fetch_in_own_loop);
    CHECK_INT(count.sleeps, 20);
    CHECK_INT(count.polls, 0);
    finish(conn);
}

static void quick_replies_need_no_sleep(void)
{
    PGconn *conn = paced_connection("oxipq_busy_poll=100us", 40, 20);

    round_trips(conn, 100, fetch);
    CHECK_INT(count.sleeps, 0);
    round_trips(conn, 100, fetch_in_own_loop);
    CHECK(count.sleeps <= 1);
    finish(conn);
}

static void polling_backs_off_from_slow_replies_and_returns(void)
{
    PGconn *conn = paced_connection("oxipq_busy_poll=100us", 2000, 20);

    /* Each poll takes a microsecond. */
    round_trips(conn, 1000, fetch);
    CHECK(count.polls > 100 && count.polls < 15 * 100);

    pace.latency = 40;
    round_trips(conn, 300, fetch);
    round_trips(conn, 100, fetch);
    CHECK_INT(count.sleeps, 0);
    finish(conn);
}

static void polling_backs_off_from_a_busy_core(void)
{
    PGconn *conn = paced_connection("oxipq_busy_poll=100us", 40, 20);

    pace.yield = 15;
    round_trips(conn, 1000, fetch);
    CHECK(count.polls > 0 && count.polls < 15);
    finish(conn);
}

static void polling_does_not_hold_up_another_connection(void)
{
    PGconn *other = connect_with("oxipq_busy_poll=100us");
    PGconn *conn = paced_connection("oxipq_busy_poll=100us", 40, 20);

    /* Its reply is never read, so it stays busy. */
    CHECK(PQsendQuery(other, "SELECT 1"));
    for (int i = 0; i < 100; i++) {
        CHECK(PQisBusy(other));
        fetch_in_own_loop(conn, 1);
    }
    CHECK_INT(count.polls, 0);
    finish(conn);
    PQfinish(other);
}

SCENARIOS(SCENARIO(long_result_is_batched), SCENARIO(long_copy_is_batched),
          SCENARIO(large_pieces_are_batched), SCENARIO(short_pause_needs_an_empty_socket),
          SCENARIO(batch_fits_a_small_buffer), SCENARIO(batch_fits_a_unix_socket),
          SCENARIO(slow_reply_is_not_batched), SCENARIO(replication_is_not_batched),
          SCENARIO(callers_own_loop_is_not_batched), SCENARIO(no_polling_by_default),
          SCENARIO(quick_replies_need_no_sleep),
          SCENARIO(polling_backs_off_from_slow_replies_and_returns),
          SCENARIO(polling_backs_off_from_a_busy_core),
          SCENARIO(polling_does_not_hold_up_another_connection))
