/* The application closes the socket or makes it blocking, or the system refuses a write. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MOST_RESULTS = 10, STALL_MILLISECONDS = 5000 };

static char large[200000];

static bool has_argument(const char *word)
{
    for (int i = 0; i < argument_count(); i++)
        if (!strcmp(argument(i), word))
            return true;
    return false;
}

static PGconn *connect_in_mode(const char *options)
{
    PGconn *conn = connect_with(options);

    memset(large, 'x', sizeof large - 1);
    CHECK_INT(PQsetnonblocking(conn, has_argument("nonblocking")), 0);
    return conn;
}

static void start_copy_in(PGconn *conn)
{
    EXEC(conn, "CREATE TEMP TABLE lines (line text)");
    if (has_argument("pipelined")) {
        enter_pipeline(conn);
        SEND(conn, "COPY lines FROM STDIN");
        CHECK(PQpipelineSync(conn));
    } else {
        CHECK(PQsendQuery(conn, "COPY lines FROM STDIN"));
    }
    PQclear(NEXT(conn, PGRES_COPY_IN));
}

static PGconn *start_copy(const char *direction)
{
    PGconn *conn = connect_in_mode(strcmp(direction, "both") ? "" : "replication=true");
    char sql[100];

    if (!strcmp(direction, "in")) {
        start_copy_in(conn);
    } else if (!strcmp(direction, "out")) {
        PQclear(CHECK_STATUS(PQexec(conn, "COPY (SELECT generate_series(1, 1e6)) TO STDOUT"),
                             PGRES_COPY_OUT));
    } else {
        PGresult *system = CHECK_STATUS(PQexec(conn, "IDENTIFY_SYSTEM"), PGRES_TUPLES_OK);
        snprintf(sql, sizeof sql, "START_REPLICATION %s", PQgetvalue(system, 0, 2));
        PQclear(system);
        PQclear(CHECK_STATUS(PQexec(conn, sql), PGRES_COPY_BOTH));
    }
    return conn;
}

/* Prints each result's status up to the NULL. */
static void show_results(PGconn *conn)
{
    PGresult *result;

    for (int count = 0; (result = PQgetResult(conn)); count++) {
        if (count == MOST_RESULTS)
            FAIL("%s for ever", PQresStatus(PQresultStatus(result)));
        puts(PQresStatus(PQresultStatus(result)));
        PQclear(result);
    }
}

static void check_exec_fails(PGconn *conn)
{
    PGresult *result = PQexec(conn, "SELECT 1");

    CHECK_INT(PQresultStatus(result), PGRES_FATAL_ERROR);
    CHECK(*PQerrorMessage(conn));
    PQclear(result);
}

/* Arguments: the COPY's direction, and then the calls that follow the close. */
static void closed_during_copy(void)
{
    PGconn *conn = start_copy(argument(0));
    char *row;
    int length;

    CHECK_INT(close(PQsocket(conn)), 0);
    /* Which call notices the loss depends on the buffering, so only the outcome is compared. */
    if (has_argument("put"))
        PQputCopyData(conn, "short\n", 6);
    if (has_argument("put_large"))
        PQputCopyData(conn, large, strlen(large));
    if (has_argument("get")) {
        while ((length = PQgetCopyData(conn, &row, 0)) > 0)
            PQfreemem(row);
        CHECK_INT(length, -2);
    }
    if (has_argument("end"))
        PQputCopyEnd(conn, NULL);
    if (has_argument("endcopy"))
        CHECK_INT(PQendcopy(conn), 1);
    if (has_argument("results"))
        show_results(conn);
    check_exec_fails(conn);
    PQfinish(conn);
}

static void closed_during_a_pipeline(void)
{
    PGconn *conn = connect_in_mode("");

    enter_pipeline(conn);
    for (int i = 0; i < 3; i++)
        SEND(conn, "SELECT 1");
    CHECK(PQsendPipelineSync(conn));
    CHECK_INT(close(PQsocket(conn)), 0);
    PQclear(NEXT(conn, PGRES_FATAL_ERROR));
    for (int i = 0; i < 4; i++)
        show_results(conn);
    EXPECT_NULL(conn);
    PQfinish(conn);
}

static void wait_for_bytes(PGconn *conn, int count)
{
    for (int arrived = 0; arrived < count; usleep(500))
        CHECK_INT(ioctl(PQsocket(conn), FIONREAD, &arrived), 0);
}

/* Arguments: the first and last size of a reply, and the step. */
static void socket_made_blocking(void)
{
    /* RowDescription, the DataRow's framing, CommandComplete and ReadyForQuery. */
    enum { FRAMING = 27 + 11 + 14 + 6 };
    char sql[100];

    for (int size = number_argument(0); size <= number_argument(1); size += number_argument(2)) {
        PGconn *conn = connect_to_server();

        CHECK_INT(fcntl(PQsocket(conn), F_SETFL, 0), 0);
        snprintf(sql, sizeof sql, "SELECT repeat('x', %d) AS x", size - FRAMING);
        CHECK(PQsendQuery(conn, sql));
        wait_for_bytes(conn, size);
        while (PQisBusy(conn)) {
            wait_for_socket(conn, POLLIN);
            CHECK(PQconsumeInput(conn));
        }
        PGresult *result = NEXT(conn, PGRES_TUPLES_OK);
        CHECK_INT(PQgetlength(result, 0, 0), size - FRAMING);
        PQclear(result);
        EXPECT_NULL(conn);
        EXEC(conn, sql);
        PQfinish(conn);
    }
}

static size_t bytes_before_refusal;

static ssize_t refuse(int fd, const struct iovec *parts, size_t count)
{
    struct iovec allowed = {parts->iov_base, bytes_before_refusal};

    bytes_before_refusal = 0;
    if (count > 0 && allowed.iov_len > 0)
        return real_write(fd, &allowed, 1);
    errno = number_argument(0);
    return -1;
}

/* Waits as an event loop does. False if that ends in an error. */
static bool poll_until_ready(PGconn *conn)
{
    if (PQflush(conn) < 0)
        return false;
    while (PQisBusy(conn)) {
        if (poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, STALL_MILLISECONDS) != 1)
            FAIL("stalled");
        if (!PQconsumeInput(conn))
            return false;
    }
    return true;
}

/* Arguments: the errno, and what is being sent. */
static void write_refused(void)
{
    PGconn *conn = connect_in_mode("");
    const char *cause = strerror(number_argument(0));
    bool is_sent;
    int value, length;

    if (has_argument("copy"))
        start_copy_in(conn);
    bytes_before_refusal = has_argument("midway") ? 3 : 0;
    intercept(PQsocket(conn), (Hooks){.write = refuse});
    if (has_argument("call")) {
        PQclear(CHECK_STATUS(PQfn(conn, 2026, &value, &length, 1, NULL, 0), PGRES_FATAL_ERROR));
        is_sent = false;
    } else if (has_argument("copy")) {
        if (has_argument("large"))
            CHECK_INT(PQputCopyData(conn, large, strlen(large)), -1);
        else
            CHECK_INT(PQputCopyEnd(conn, NULL), -1);
        CHECK_CONTAINS(PQerrorMessage(conn), cause);
        is_sent = true;
    } else if (has_argument("pipeline")) {
        enter_pipeline(conn);
        SEND(conn, "SELECT 1");
        is_sent = PQpipelineSync(conn);
    } else {
        const char *parameter = has_argument("large") ? large : "small";
        is_sent = PQsendQueryParams(conn, "SELECT $1", 1, NULL, &parameter, NULL, NULL, 0);
    }
    if (is_sent && (!has_argument("nonblocking") || poll_until_ready(conn))) {
        PGresult *result = NEXT(conn, PGRES_FATAL_ERROR);
        CHECK_CONTAINS(PQresultErrorMessage(result), cause);
        PQclear(result);
    }
    CHECK_CONTAINS(PQerrorMessage(conn), cause);
    show_results(conn);
    check_exec_fails(conn);
    intercept(-1, (Hooks){0});
    PQreset(conn);
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

static int refusal;

static ssize_t fail_write(int fd, const struct iovec *parts, size_t count)
{
    (void) fd, (void) parts, (void) count;
    errno = refusal;
    return -1;
}

/* The socket is full when the COPY's bytes are queued, so only a later call meets the refusal. */
static void later_copy_write_refused(void)
{
    PGconn *conn = connect_in_mode("");

    start_copy_in(conn);
    refusal = EAGAIN;
    intercept(PQsocket(conn), (Hooks){.write = fail_write});
    CHECK_INT(PQputCopyData(conn, "short\n", 6), 1);
    if (has_argument("end"))
        CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    CHECK_INT(PQflush(conn), 1);
    refusal = EPERM;
    if (has_argument("flush"))
        CHECK_INT(PQflush(conn), -1);
    if (has_argument("consume"))
        CHECK_INT(PQconsumeInput(conn), 0);
    PGresult *result = NEXT(conn, PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQresultErrorMessage(result), strerror(EPERM));
    PQclear(result);
    show_results(conn);
    check_exec_fails(conn);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(closed_during_copy), SCENARIO(closed_during_a_pipeline),
          SCENARIO(socket_made_blocking), SCENARIO(write_refused),
          SCENARIO(later_copy_write_refused))
