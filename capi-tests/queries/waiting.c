/*
 * How the library waits for a reply. The server is real, but the clock is simulated: each reply is
 * fetched whole, and then handed to the library at a chosen pace. So no test depends on timing.
 */

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "support/intercept/socket.h"
#include "support/test.h"

enum { PIECE = 8192 };

/* Microseconds until the first piece, between pieces, and lost in each sched_yield(). */
static struct {
    long latency, interval, yield;
} pace;

static struct {
    long sleeps, polls;
} count;

static long now, sent_at;
static char reply[1 << 16];
static size_t length, taken;

static size_t readable(void)
{
    long streaming = now - sent_at - pace.latency;
    size_t arrived = streaming < 0 ? 0 : (size_t) (1 + streaming / pace.interval) * PIECE;

    return (arrived < length ? arrived : length) - taken;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void) clock;
    *time = (struct timespec){now / 1000000, now % 1000000 * 1000};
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

SCENARIOS(SCENARIO(no_polling_by_default),
          SCENARIO(quick_replies_need_no_sleep),
          SCENARIO(polling_backs_off_from_slow_replies_and_returns),
          SCENARIO(polling_backs_off_from_a_busy_core),
          SCENARIO(polling_does_not_hold_up_another_connection))
