/* Cancelling a query. An argument, if there is one, has further connection options. */

#include "support/test.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static PGconn *connect_victim(void)
{
    return connect_with(argument_count() > 0 ? argument(0) : "");
}

/* A request that comes before the query has begun cancels nothing, so wait for its notice. */
static void note_start(void *started, const char *message)
{
    (void) message;
    *(bool *) started = true;
}

static void start_sleeping(PGconn *conn)
{
    static bool started;

    started = false;
    PQsetNoticeProcessor(conn, note_start, &started);
    CHECK(PQsendQuery(conn, "DO 'BEGIN RAISE NOTICE ''begun''; PERFORM pg_sleep(50); END'"));
    while (PQisBusy(conn) && !started) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
}

static void expect_cancellation(PGconn *conn)
{
    PGresult *result = CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR);

    CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "57014");
    PQclear(result);
    CHECK(!PQgetResult(conn));
}

static void show(const PGcancelConn *request)
{
    SHOW_INT(PQcancelStatus(request));
    SHOW_INT(PQcancelSocket(request) >= 0);
    SHOW_STR(PQcancelErrorMessage(request));
}

static void blocking(void)
{
    PGconn *conn = connect_victim();
    PGcancelConn *request = PQcancelCreate(conn);

    for (int i = 0; i < 2; i++) {
        CHECK_INT(PQcancelStatus(request), CONNECTION_ALLOCATED);
        show(request);
        start_sleeping(conn);
        CHECK(PQcancelBlocking(request));
        CHECK_INT(PQcancelStatus(request), CONNECTION_OK);
        show(request);
        expect_cancellation(conn);
        PQcancelReset(request);
    }
    PQfinish(conn);

    /* It needs nothing of its connection, but serves once between resets. */
    CHECK(PQcancelBlocking(request));
    CHECK(!PQcancelBlocking(request));
    show(request);
    CHECK(!PQcancelStart(request));
    PQcancelFinish(request);
}

static void polling(void)
{
    PGconn *conn = connect_victim();
    PGcancelConn *request = PQcancelCreate(conn);
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;

    start_sleeping(conn);
    CHECK(PQcancelStart(request));
    while (next != PGRES_POLLING_OK) {
        struct pollfd socket = {.fd = PQcancelSocket(request),
                                .events = next == PGRES_POLLING_READING ? POLLIN : POLLOUT};

        CHECK_INT(poll(&socket, 1, -1), 1);
        next = PQcancelPoll(request);
        CHECK(next != PGRES_POLLING_FAILED);
    }
    CHECK_INT(PQcancelPoll(request), PGRES_POLLING_OK);
    show(request);
    expect_cancellation(conn);
    PQcancelFinish(request);
    PQfinish(conn);
}

static void old_calls(void)
{
    PGconn *conn = connect_victim();
    PGcancel *cancel = PQgetCancel(conn);
    char message[256] = "untouched";

    for (int i = 0; i < 2; i++) {
        start_sleeping(conn);
        CHECK(PQcancel(cancel, message, sizeof message));
        expect_cancellation(conn);
    }
    CHECK_STR(message, "untouched");
    PQfreeCancel(cancel);

    start_sleeping(conn);
    CHECK(PQrequestCancel(conn));
    expect_cancellation(conn);
    PQfinish(conn);
}

/* Allocating in a signal handler can deadlock, so here it ends the test. */
static volatile sig_atomic_t in_handler, cancelled;
static PGcancel *for_handler;

#define GUARD(name, parameters, arguments) \
    void *__libc_##name parameters; \
    void *name parameters \
    { \
        if (in_handler) \
            abort(); \
        return __libc_##name arguments; \
    }

GUARD(malloc, (size_t size), (size))
GUARD(calloc, (size_t count, size_t size), (count, size))
GUARD(realloc, (void *block, size_t size), (block, size))

static void on_alarm(int signal)
{
    char message[256];

    (void) signal;
    in_handler = true;
    int before = errno;
    errno = EDOM;
    cancelled = PQcancel(for_handler, message, sizeof message);
    if (errno != EDOM)
        abort();
    errno = before;
    in_handler = false;
}

static void from_a_signal_handler(void)
{
    PGconn *conn = connect_victim();

    for_handler = PQgetCancel(conn);
    signal(SIGALRM, on_alarm);
    start_sleeping(conn);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    expect_cancellation(conn);
    CHECK(cancelled);
    PQfreeCancel(for_handler);
    PQfinish(conn);
}

static void bad_handles(void)
{
    PGconn *closed = PQconnectdb("");
    char message[64];

    for (int i = 0; i < 2; i++) {
        PGconn *conn = i ? closed : NULL;
        PGcancelConn *request = PQcancelCreate(conn);

        CHECK_INT(PQcancelStatus(request), CONNECTION_BAD);
        CHECK(!PQcancelStart(request) && !PQcancelBlocking(request));
        CHECK_INT(PQcancelPoll(request), PGRES_POLLING_FAILED);
        show(request);
        PQcancelReset(request);
        show(request);
        CHECK(!PQcancelStart(request));
        PQcancelFinish(request);
        CHECK(!PQgetCancel(conn));
        CHECK(!PQrequestCancel(conn));
        SHOW_STR(PQerrorMessage(conn));
    }
    PQfinish(closed);

    CHECK(!PQcancelStart(NULL) && !PQcancelBlocking(NULL));
    show(NULL);
    PQcancelFinish(NULL);
    PQfreeCancel(NULL);
    CHECK(!PQcancel(NULL, message, sizeof message));
    CHECK_STR(message, "PQcancel() -- no cancel object supplied");
    CHECK(!PQcancel(NULL, message, 5));
    CHECK_STR(message, "PQca");
}

/* The rest are for scripted servers. */

static void try_every_way(PGconn *conn)
{
    PGcancelConn *request = PQcancelCreate(conn);

    SHOW_INT(PQcancelBlocking(request));
    show(request);
    PQcancelFinish(request);

    for_handler = PQgetCancel(conn);
    for (int size = 1; size < 50; size++) {
        char message[50] = "";

        in_handler = true;
        int sent = PQcancel(for_handler, message, size);
        in_handler = false;
        print_string(sent ? "sent" : "not sent", message);
        if (sent)
            break;
    }
    PQfreeCancel(for_handler);

    SHOW_INT(PQrequestCancel(conn));
    SHOW_STR(PQerrorMessage(conn));
    PQfinish(conn);
}

static void every_way(void)
{
    try_every_way(connect_victim());
}

static void after_the_socket_is_removed(void)
{
    PGconn *conn = connect_victim();
    char path[256];

    snprintf(path, sizeof path, "%s/.s.PGSQL.%s", PQhost(conn), PQport(conn));
    CHECK_INT(unlink(path), 0);
    try_every_way(conn);
}

/* Old builds of ruby-pg read these two out of the struct. */
static void layout(void)
{
    PGconn *conn = connect_victim();
    PGcancel *cancel = PQgetCancel(conn);
    int32_t fields[2];

    memcpy(fields, (char *) cancel + 136, sizeof fields);
    printf("%d %x\n", fields[0], fields[1]);
    PQfreeCancel(cancel);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(blocking), SCENARIO(polling), SCENARIO(old_calls),
          SCENARIO(from_a_signal_handler), SCENARIO(bad_handles), SCENARIO(every_way),
          SCENARIO(after_the_socket_is_removed), SCENARIO(layout))
