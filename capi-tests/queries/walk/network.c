#include "network.h"

#include "support/intercept/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

/* Small enough that one read takes all that has arrived, whatever the library's buffer. */
enum { MOST_UNREAD = 900 };

static struct {
    int fd;
    PGconn *observer;
    char pid[16];
    size_t written;
    /* The message that is being written: its type, our place in it, and its length. */
    char type;
    size_t at, length;
    /* Offsets into `said`: the library has read some of what has arrived, of what is held. */
    size_t read, arrived, held;
    bool server_left, end_arrived;
    char said[1 << 20];
} net;

static bool is_instant;
static size_t begins;

static void hold_what_was_said(void)
{
    ssize_t count;

    while ((count = real_read(net.fd, net.said + net.held, sizeof net.said - net.held)) > 0)
        net.held += count;
    CHECK(net.held < sizeof net.said);
    if (count == 0 || errno != EAGAIN)
        net.server_left = true;
    if (is_instant)
        net.arrived = net.held;
}

static bool server_waits_for_us(void)
{
    const char *pid = net.pid;
    int unread;

    /* In this order: a server that has read everything and then waits has also answered it. */
    CHECK_INT(ioctl(net.fd, SIOCOUTQ, &unread), 0);
    if (unread > 0)
        return false;

    PGresult *result = PQexecPrepared(net.observer, "wait_event", 1, &pid, NULL, NULL, 0);
    CHECK_STATUS(result, PGRES_TUPLES_OK);
    bool waits = PQntuples(result) == 1 && strcmp(PQgetvalue(result, 0, 0), "ClientRead") == 0;
    PQclear(result);
    return waits;
}

static ssize_t write_and_settle(int fd, const struct iovec *parts, size_t count)
{
    if (net.server_left) {
        errno = EPIPE;
        return -1;
    }

    ssize_t written = real_write(fd, parts, count);
    CHECK(written > 0);
    for (bool settled = false; !settled && !net.server_left;) {
        ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &(struct timespec){0, 100000}, NULL);
        settled = server_waits_for_us();
        hold_what_was_said();
    }
    return written;
}

/* oxipq merges rows, so the headers of CopyData messages are not counted. */
static void count_written(unsigned char byte)
{
    enum { HEADER = 5 };

    if (net.at == 0)
        net.type = byte, net.length = 0;
    else if (net.at < HEADER)
        net.length = net.length << 8 | byte;
    net.written += net.type != 'd' || net.at >= HEADER;
    if (++net.at >= HEADER && net.at > net.length)
        net.at = 0;
}

static ssize_t write_and_count(int fd, const struct iovec *parts, size_t count)
{
    ssize_t written = write_and_settle(fd, parts, count);
    ssize_t uncounted = written;

    for (size_t i = 0; i < count; i++) {
        const char *bytes = parts[i].iov_base;
        size_t length = parts[i].iov_len;

        for (size_t at = 0; at < length && uncounted > 0; at++, uncounted--)
            count_written(bytes[at]);
        begins += memmem(bytes, length, "oxipq_begin\0\0\0\0", 15) != NULL;
    }
    return written;
}

static ssize_t read_what_arrived(void *buffer, size_t size)
{
    size_t unread = net.arrived - net.read;
    size_t count = unread < size ? unread : size;

    if (count == 0 && !net.end_arrived) {
        errno = EAGAIN;
        return -1;
    }
    memcpy(buffer, net.said + net.read, count);
    net.read += count;
    return count;
}

void let_some_arrive(void)
{
    static const size_t portions[] = {4, 20, 100, MOST_UNREAD, MOST_UNREAD};

    if (is_instant)
        return;
    net.arrived += 1 + random_below(RANDOM_PICK(portions));
    if (net.arrived > net.held)
        net.arrived = net.held;
    if (net.arrived > net.read + MOST_UNREAD)
        net.arrived = net.read + MOST_UNREAD;
}

/* A wait that nothing would end gets what the server has not flushed, or else a hang-up. */
static void end_the_wait(void)
{
    static const struct iovec flush_request = {"H\0\0\0\4", 5};

    if (net.arrived == net.held)
        write_and_settle(net.fd, &flush_request, 1);
    if (net.arrived == net.held) {
        puts("(the server hangs up)");
        net.server_left = net.end_arrived = true;
    }
    let_some_arrive();
}

static int poll_what_arrived(int events, int timeout)
{
    if (events & POLLOUT)
        return POLLOUT;
    if (timeout != 0 && net.read == net.arrived && !net.end_arrived)
        end_the_wait();
    return net.read < net.arrived || net.end_arrived ? POLLIN : 0;
}

void control_network(PGconn *conn, PGconn *observer)
{
    if (observer != net.observer)
        EXEC(observer,
             "PREPARE wait_event (int) AS SELECT wait_event FROM pg_stat_get_activity($1)");
    net.fd = PQsocket(conn);
    net.observer = observer;
    snprintf(net.pid, sizeof net.pid, "%d", PQbackendPID(conn));
    net.written = net.at = net.read = net.arrived = net.held = 0;
    net.server_left = net.end_arrived = false;
    intercept(net.fd, (Hooks){write_and_count, read_what_arrived, poll_what_arrived});
}

void release_network(void)
{
    intercept(-1, (Hooks){0});
}

void remove_delays(void)
{
    is_instant = true;
}

size_t pipelined_begins(void)
{
    return begins;
}

size_t bytes_written(void)
{
    return net.written;
}
